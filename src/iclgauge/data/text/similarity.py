"""How alike texts are, by the cosine of TF-IDF vectors. Needs no spaces between words."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.words import caseless


class Similarity:
    """Compares a text with a pool. Vocabulary and weights come from the pool alone."""

    def __init__(self, pool: Sequence[str]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer  # Slow to import.

        self._tfidf = TfidfVectorizer(analyzer=lambda t: terms_of(t).elements(), sublinear_tf=True)
        self.pool = self._tfidf.fit_transform(pool)

    def __call__(self, text: str) -> Floats:
        """Return the text's cosine with each row of the pool."""
        return np.asarray((self.pool @ self.vectors([text]).T).toarray()[:, 0])

    def vectors(self, texts: Sequence[str]) -> Any:
        """Return sparse [text, term] TF-IDF vectors of unit length."""
        return self._tfidf.transform(texts)


def topics(texts: Sequence[str], count: int) -> Floats:
    """Return [text, topic] coordinates by latent semantic analysis of the TF-IDF vectors."""
    from sklearn.utils.extmath import randomized_svd

    vectors = Similarity(texts).pool
    left, sizes, _ = randomized_svd(vectors, min(count, *vectors.shape), random_state=0)
    return np.asarray(left * sizes)


def terms_of(text: str) -> Counter[str]:
    """Count words and character trigrams; in scripts from U+2E80 on, single characters too."""
    words = re.findall(r"\w+|[^\w\s]", caseless(text))
    terms = Counter(f" {word} " for word in words)
    for word in words:
        terms.update(f" {word} "[i : i + 3] for i in range(len(word)) if len(word) > 1)
        terms.update(character for character in word if character >= "\u2e80")
    return terms
