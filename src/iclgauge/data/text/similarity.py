"""How alike texts are, by the cosine of TF-IDF vectors. Needs no spaces between words."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from iclgauge.arrays import Floats, Ints
from iclgauge.words import caseless


class Similarity:
    """Compares a text with a pool. Vocabulary and weights come from the pool alone."""

    def __init__(self, pool: Sequence[str]) -> None:
        self._columns: dict[str, int] = {}
        columns, counts, starts = list[int](), list[int](), [0]
        for text in pool:
            terms = terms_of(text)
            columns += (self._columns.setdefault(term, len(self._columns)) for term in terms)
            counts += terms.values()
            starts.append(len(columns))
        vectors = sparse.csr_array(
            (1 + np.log(counts), columns, starts), shape=(len(pool), len(self._columns))
        )
        holders = np.bincount(vectors.indices, minlength=len(self._columns))
        self._rarity = 1 + np.log((1 + len(pool)) / (1 + holders))
        vectors = vectors * self._rarity
        norms = np.sqrt(vectors.power(2).sum(axis=1))
        self._vectors = (vectors / np.maximum(norms, 1e-12)[:, None]).tocsc()

    def __call__(self, text: str) -> Floats:
        """[row of the pool] cosines."""
        columns, weights = self._vector(text)
        return np.asarray(self._vectors[:, columns] @ weights)

    def vectors(self, texts: Sequence[str]) -> sparse.csr_array:
        """[text, term] TF-IDF vectors of unit length."""
        columns, weights = zip(*map(self._vector, texts), strict=True)
        starts = np.cumsum([0, *map(len, columns)])
        content = np.concatenate(weights), np.concatenate(columns), starts
        return sparse.csr_array(content, shape=(len(texts), len(self._columns)))

    def _vector(self, text: str) -> tuple[Ints, Floats]:
        known = {self._columns[t]: n for t, n in terms_of(text).items() if t in self._columns}
        columns = np.fromiter(known, int)
        weights = (1 + np.log(list(known.values()))) * self._rarity[columns]
        return columns, weights / (np.linalg.norm(weights) or 1)


def terms_of(text: str) -> Counter[str]:
    """Words, and their runs of three characters; in scripts from U+2E80 on, single ones too."""
    words = re.findall(r"\w+|[^\w\s]", caseless(text))
    terms = Counter(f" {word} " for word in words)
    for word in words:
        terms.update(f" {word} "[i : i + 3] for i in range(len(word)) if len(word) > 1)
        terms.update(character for character in word if character >= "\u2e80")
    return terms
