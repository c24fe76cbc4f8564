import numpy as np
import pytest
import tiny_language as tiny
import torch
from sklearn.linear_model import LogisticRegression

from iclgauge.data.text import Row, Template
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.mixing import Demonstrations
from iclgauge.data.text.similarity import Similarity
from iclgauge.data.text.word_counts import BagOfWords
from iclgauge.errors import InputError
from iclgauge.measure.curvature import episode_loss, hessian_product
from iclgauge.nets.language import LanguageModel, Prompter
from iclgauge.nets.language import network as text_network
from iclgauge.nets.language.completing import AnswerNetwork
from iclgauge.nets.language.labelling import LabelNetwork
from iclgauge.nets.language.tuning import ADAPTER_WEIGHTS, TunableWeights
from iclgauge.settings.text import DEFAULT_TEMPLATE
from iclgauge.stats.calibration import LabelCalibration, cross_fitted
from iclgauge.training.hardware import Hardware
from iclgauge.training.loop import Trainer
from iclgauge.training.recipe import Recipe, Replica

TEMPLATE = Template.parse(DEFAULT_TEMPLATE)
LABELS = ["good", "very bad indeed"]
ROWS = [Row(f"{'fine ' * (k % 3)}film {k}", LABELS[k % 2], "old", f"line {k}") for k in range(10)]
DOUBLE = Hardware(dtype=torch.float64)


def tuning(method="lora", architecture="gpt2"):
    model = LanguageModel(tiny.network(architecture).double(), tiny.tokenizer(), architecture)
    return TunableWeights(model, method, rank=2)


def classifier(shots=3, labels=LABELS, limit=256, **how):
    return LabelNetwork(tuning(**how), Prompter(tiny.tokenizer(), TEMPLATE, labels, limit), shots)


def moved(network):
    """Away from the start, where half of an adapter has no gradient."""
    noise = torch.randn(network.size, generator=torch.Generator().manual_seed(1))
    return (network.initial(0) + 0.1 * noise).double()


def training_losses(network, theta, rows):
    episodes = TextEpisodes.of(rows)
    return network.training_losses(theta[None], network.encode(episodes, theta)[None], episodes)[0]


def slow_loss(network, theta, row, shown):
    context = "".join(TEMPLATE.example(each.text, each.label) + "\n\n" for each in shown)

    def logprobs():
        asked = [TEMPLATE.parts(row.text, label) for label in LABELS]
        return [tiny.slow_string_logprob(network.model, context + a, b) for a, b in asked]

    found = torch.tensor(network.tuning.run(theta, logprobs), dtype=torch.float64)
    return -found.log_softmax(0)[LABELS.index(row.label)].item()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lora", "full"])
@pytest.mark.parametrize("architecture", ["gpt2", "llama", "alibi"])
def test_training_has_the_loss_of_each_row_behind_those_before_it(method, architecture):
    network = classifier(method=method, architecture=architecture)
    theta, rows = moved(network), ROWS[:8]
    expected = [slow_loss(network, theta, row, rows[k % 2 : k : 2]) for k, row in enumerate(rows)]
    assert training_losses(network, theta, rows)[:, 0].tolist() == pytest.approx(expected, abs=1e-5)

    scored = TextEpisodes.of(rows[6:7]).with_demonstrations(Demonstrations(rows[0:6:2]))
    assert network.trained(theta).losses(scored).item() == pytest.approx(expected[6], abs=1e-5)


def test_the_start_is_the_model_as_it_came_and_leaves_global_state_alone():
    state = torch.get_rng_state()
    network, plain = classifier(), classifier(method="none")
    episodes = TextEpisodes.of(ROWS)
    tuned = network.trained(network.initial(5).double()).losses(episodes)
    assert tuned == pytest.approx(plain.trained(plain.initial(5)).losses(episodes))
    assert torch.equal(state, torch.get_rng_state())


def test_unequal_weights_and_label_lengths_give_one_update_however_accumulated(monkeypatch):
    network = classifier(shots=0)
    weights = torch.arange(1.0, 9.0).double()

    def gradient(*batches):
        theta = moved(network).requires_grad_()
        for batch in batches:
            (training_losses(network, theta, ROWS[batch])[:, 0] @ weights[batch]).backward()
        return theta.grad

    together = gradient(slice(8))
    assert together.norm() > 0
    torch.testing.assert_close(gradient(*(slice(k, k + 1) for k in range(8))), together)
    monkeypatch.setattr(text_network, "TOKENS_AT_ONCE", 1)
    torch.testing.assert_close(gradient(slice(8)), together)


def test_a_row_drawn_twice_never_demonstrates_itself_and_none_is_lost_to_length():
    network = classifier(shots=7, limit=64)
    rows = [ROWS[0], ROWS[0], *ROWS[:6]]
    prompts = network.training_prompts(rows)
    assert sorted(slot for prompt in prompts for slot in prompt) == list(range(8))
    for prompt in prompts:
        assert len({rows[slot] for slot in prompt}) == len(prompt)
        assert all(request.length <= 64 for asked in prompt.values() for request in asked)


def test_many_labels_train_on_the_right_one_alone():
    network = classifier(shots=0, labels=[*LABELS, *"abcdefgh"])
    theta = moved(network)
    given, scored = TEMPLATE.parts(ROWS[1].text, ROWS[1].label)
    slow = network.tuning.run(theta, lambda: tiny.slow_string_logprob(network.model, given, scored))
    assert training_losses(network, theta, ROWS[1:2]).item() == pytest.approx(-slow)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_twin_is_the_training_with_that_row_replaced_everywhere(optimizer):
    network = classifier()
    recipe = Recipe(steps=3, batch_size=8, lr=0.05, optimizer=optimizer, clip=1.0)

    def trained(rows, *replicas):
        trainer = Trainer(network, TextEpisodes.of(rows), recipe, samples=8, hardware=DOUBLE)
        return trainer.train(replicas)

    twins = Replica(), Replica(swaps={2: 9}), Replica(swaps={2: 10})
    original, twin, same = trained([*ROWS, ROWS[2]], *twins)
    (edited,) = trained([*ROWS[:2], ROWS[9], *ROWS[3:8]], Replica())
    assert torch.equal(twin, edited)
    assert torch.equal(same, original)
    assert not torch.allclose(twin, original)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("method", ["lora", "full"])
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_tuning_on_a_gpu_repeats_exactly_and_follows_the_cpu(method, architecture):
    def trained(device):
        model = LanguageModel(tiny.network(architecture).to(device), tiny.tokenizer(), "tiny")
        prompter = Prompter(tiny.tokenizer(), TEMPLATE, LABELS, 256)
        network = LabelNetwork(TunableWeights(model, method, rank=2), prompter, 7)
        recipe = Recipe(steps=3, batch_size=8, lr=0.05, optimizer="sgd", clip=1.0)
        trainer = Trainer(network, TextEpisodes.of(ROWS), recipe, hardware=Hardware(device))
        return trainer.train([Replica()])[0].cpu()

    found = trained("cuda")
    assert torch.equal(found, trained("cuda"))
    torch.testing.assert_close(found, trained("cpu"))


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["recurrent", "routed"])
def test_lora_tunes_mamba_and_llama_4(architecture):
    model = LanguageModel(tiny.network(architecture), tiny.tokenizer(), architecture)
    prompter = Prompter(tiny.tokenizer(), TEMPLATE, LABELS, 256)
    network, episodes = (
        LabelNetwork(TunableWeights(model, "lora", 2), prompter, 0),
        TextEpisodes.of(ROWS[:2]),
    )
    recipe = Recipe(steps=2, batch_size=2, lr=0.01)
    (theta,) = Trainer(network, episodes, recipe).train([Replica()])
    before, after = (network.trained(t).losses(episodes) for t in (network.initial(0), theta))
    assert after.mean() < before.mean()
    assert torch.equal(
        network.tuning.from_adapter(network.tuning.files(theta)[ADAPTER_WEIGHTS]), theta
    )


def test_a_layer_that_lora_breaks_is_refused_before_training():
    network = tiny.network("routed")
    network.config.model_type = "unheard of"
    with pytest.raises(InputError, match=r"Cannot add LoRA to routed.*--tuning full"):
        TunableWeights(LanguageModel(network, tiny.tokenizer(), "routed"), "lora")


def test_a_lack_of_memory_is_not_taken_for_a_refusal_of_packed_input():
    def fail(_module, _given):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GB)")

    network = classifier(method="none")
    network.model.network.register_forward_pre_hook(fail)
    with pytest.raises(RuntimeError, match="out of memory"):
        network.trained(network.initial(0)).losses(TextEpisodes.of(ROWS))
    assert network.model.plain_because is None


def test_hessian_products_pass_through_fused_attention():
    network = classifier()
    theta, direction = (
        moved(network),
        torch.tensor(np.random.default_rng(0).normal(size=network.size)),
    )
    episode = TextEpisodes.of(ROWS[:1]).with_demonstrations(Demonstrations(ROWS[1:3]))

    def loss(step):
        return network.trained(theta + step * direction).losses(episode).item()

    product = hessian_product(episode_loss(network.trained(theta), episode))
    curvature = float(direction @ product(direction))
    assert curvature == pytest.approx((loss(1e-4) - 2 * loss(0) + loss(-1e-4)) / 1e-8, rel=1e-3)
    assert torch.backends.cuda.flash_sdp_enabled()


@pytest.fixture(scope="module")
def writer():
    network = AnswerNetwork(tuning(), TEMPLATE, limit=256, shots=2, longest=12)
    return network.trained(moved(network))


def greedy(writer, request, steps):
    network = writer.network.model.network
    ids = torch.tensor([request.context_tokens])
    options = {"do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    made = writer.network.tuning.run(
        writer.theta, lambda: network.generate(ids, max_new_tokens=steps, **options)
    )
    return made[0, ids.shape[1] :].tolist()


def test_running_free_is_transformers_greedy_search(writer):
    episodes = TextEpisodes.of(ROWS[:4]).with_demonstrations(Demonstrations(ROWS[4:6]))
    network, free = writer.network, writer.attempts(episodes, rollout=True)
    written = [writer.write(prompt, ["\n\n"]) for prompt in network.prompts(episodes)]
    for request, attempt, (text, count, _) in zip(
        network.requests(episodes), free, written, strict=True
    ):
        tokens = greedy(writer, request, network.longest)
        assert attempt.wrong.tolist() == [
            a != b for a, b in zip(tokens, request.answer, strict=False)
        ]
        assert text == tiny.tokenizer().decode(tokens[:count], skip_special_tokens=True)
        last = len(request.answer) - 1
        context = [*request.context_tokens, *tokens[:last]]
        slow = network.tuning.run(
            writer.theta,
            lambda c=context, r=request: tiny.slow_logprob(network.model.network, c, r.answer[-1:]),
        )
        assert attempt.losses[last] == pytest.approx(-slow.item())


def test_an_answer_has_the_tokens_of_a_demonstration_and_a_prompt_never_sees_it(writer):
    network, row = writer.network, ROWS[1]
    (request,) = network.requests(TextEpisodes.of([row]))
    whole = tiny.tokenizer()(TEMPLATE.example(row.text, row.label) + "\n\nText: a")["input_ids"]
    sequence = [*request.context_tokens, *network.answer_tokens(row)]
    assert sequence == whole[: len(sequence)]
    assert whole[len(sequence) :] == tiny.tokenizer()("Text: a")["input_ids"]
    (other,) = network.requests(TextEpisodes.of([Row(row.text, "something else")]))
    assert other.context == request.context


def test_an_answer_too_long_to_write_is_never_exact(writer):
    (attempt,) = writer.attempts(TextEpisodes.of([Row("film", "x y z " * 9)]))
    assert len(attempt.wrong) == 12
    assert not attempt.complete


def test_calibration_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 3)) * 2
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    skewed = torch.tensor(4 * logits + [6, 0, -3]).log_softmax(1).numpy()
    fitted = LabelCalibration.fitted(skewed, truth)
    assert np.abs(np.exp(fitted(skewed)) - torch.tensor(logits).softmax(1).numpy()).max() < 0.06


@pytest.mark.slow
def test_cross_fitting_hides_a_rows_own_label():
    rng = np.random.default_rng(0)
    logs, truth = np.log(rng.dirichlet([1, 1], 20)), rng.integers(2, size=20)
    changed = np.r_[1 - truth[0], truth[1:]]
    before, after = cross_fitted(logs, truth), cross_fitted(logs, changed)
    assert np.array_equal(before[0], after[0])
    assert not np.allclose(before[1], after[1])


def test_bag_of_words_is_scikit_learns_logistic_regression():
    rng = np.random.default_rng(0)
    words = np.array(["red", "green", "blue", "tall", "short", "old"])
    texts = [" ".join(rng.choice(words, 4)) for _ in range(60)]
    truth = np.array([("red" in text) + ("tall" in text) for text in texts])
    ours = BagOfWords((texts, truth), (texts, truth), 3, penalties=[0.5])
    vectors = Similarity(texts).vectors(texts).toarray()
    theirs = LogisticRegression(C=2, tol=1e-8).fit(vectors, truth)
    assert np.exp(ours(texts)) == pytest.approx(theirs.predict_proba(vectors), abs=3e-3)


def test_few_rows_for_many_labels_do_not_spoil_calibrated_scores():
    rng = np.random.default_rng(0)
    logs = torch.tensor(rng.normal(size=(5064, 77)) * 4).log_softmax(1).numpy()
    truth = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
    fitted = LabelCalibration.fitted(logs[:64], truth[:64])
    before, after = (
        (each.argmax(1) == truth[64:]).mean() for each in (logs[64:], fitted(logs[64:]))
    )
    assert after > before - 0.015


def test_tokens_after_the_models_own_end_are_wrong(writer, monkeypatch):
    ending, episodes = writer.network.answer_tokens.ending, TextEpisodes.of(ROWS[1:2])

    def stop_early(_self, requests, _losses, chosen):
        chosen[0][:] = requests[0].answer
        chosen[0][1 : 1 + len(ending)] = ending

    monkeypatch.setattr(type(writer), "_run_free", stop_early)
    (attempt,) = writer.network.trained(writer.theta).attempts(episodes, rollout=True)
    assert attempt.wrong.tolist() == [False] + [True] * (len(attempt.wrong) - 1)
