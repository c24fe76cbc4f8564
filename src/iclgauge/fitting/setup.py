"""Setting up a network on numbers: its architecture, optimiser and device."""

from dataclasses import asdict, dataclass

from torch import Tensor, nn

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.histories import POWERS, Histories
from iclgauge.data.splits import Splits
from iclgauge.data.tasks.splits import FreshSplits
from iclgauge.errors import InputError, first_line
from iclgauge.fitting import limits
from iclgauge.fitting.lags import lags_for
from iclgauge.fitting.model_files import load_model
from iclgauge.nets.module import ModuleNetwork
from iclgauge.nets.network import E, NumericNetwork, TrainedForecaster
from iclgauge.nets.spec import ModelSpec
from iclgauge.records.training import ModelSummary
from iclgauge.settings.training import DEFAULT_BATCH_SIZE, TrainingSettings, check_batch
from iclgauge.training.hardware import find_device, hardware_for, use_cpu
from iclgauge.training.recipe import Recipe, Replica
from iclgauge.training.study import Study

_DEFAULT_LR = {"adamw": 3e-3, "adam": 1e-4, "sgd": 1.0}
# The patch transformer forecasts each variable on its own, so its cost grows with their number.
_PATCH_BATCH, _SMALLEST_BATCH, _MOST_VARIABLES = 16, 4, 16


@dataclass(frozen=True)
class Setup:
    study: Study[NumericEpisodes]
    spec: ModelSpec | None
    """None for the user's own module."""


def reads_patches(settings: TrainingSettings, variables: int) -> bool:
    """True if our transformer for such series is the patch transformer."""
    if settings.init is not None:
        return load_model(settings.init)[0].architecture == "patch"
    suits = settings.optimizer != "sgd" and variables <= _MOST_VARIABLES
    return settings.architecture == "patch" or (settings.architecture == "auto" and suits)


def set_up(
    splits: Splits[NumericEpisodes],
    settings: TrainingSettings,
    steps: int,
    module: nn.Module | None = None,
    identity: str = "",
    *,
    known_to_fit: bool = False,
) -> Setup:
    """Set up our transformer, or `module`, whose `identity` keeps its checkpoints apart."""
    train = splits.train
    lags = lags_for(train, settings)
    spec: ModelSpec | None = None
    start: Tensor | None = None
    network: NumericNetwork
    if module is None:
        spec, start = _built_in(train, settings, lags)
        network = spec.build()
    elif settings.init is not None:
        raise InputError("Give either a learner or --init, not both.")
    else:
        network = ModuleNetwork(module, labels=train.labelled, identity=identity)

    stream = splits.stream if isinstance(splits, FreshSplits) else None
    if stream and (stream.steps, stream.batch_size) != (
        steps,
        settings.batch_size or DEFAULT_BATCH_SIZE,
    ):
        raise ValueError("Fresh splits must be drawn for the steps and batch size that they train.")
    batch = DEFAULT_BATCH_SIZE
    if isinstance(train, Histories):
        batch = max(_PATCH_BATCH // train.dim, _SMALLEST_BATCH)
    recipe = recipe_for(
        settings,
        steps,
        usual_batch=min(batch, len(train)),
        usual_lr=_DEFAULT_LR[settings.optimizer],
        fresh=stream is not None,
    )
    check_batch(recipe.batch_size, len(train))
    needs = sum(limits.memory_needed(network, train, recipe)) + network.frozen_bytes
    device = find_device(settings.device, needs, settings if steps else None)
    if isinstance(network, ModuleNetwork):
        device = _checked_device(network, train, device, settings.device)
    if not known_to_fit:
        limits.check_model(network, train, recipe, device)
    study = Study(
        network=network,
        train=train,
        spare=splits.spare,
        recipe=recipe,
        replica=Replica(seed=settings.seed),
        start=start,
        hardware=hardware_for(settings, device),
        stream=stream,
    )
    return Setup(study, spec)


def frozen_module(
    module: nn.Module, train: NumericEpisodes | None, settings: TrainingSettings
) -> TrainedForecaster:
    """Wrap a module that has nothing to train, and check it on `train` if there is any."""
    network = ModuleNetwork(module, labels=train is not None and train.labelled)
    if train is None:
        return on_device(network, network.initial(0), settings.device)
    device = find_device(settings.device, 4 * network.size + network.frozen_bytes)
    device = _checked_device(network, train, device, settings.device)
    return network.trained(network.initial(0).to(device))


def on_device(network: NumericNetwork, theta: Tensor, name: str) -> TrainedForecaster:
    """Put a saved model on the device that `name` resolves to."""
    theta = theta.to(find_device(name, theta.nbytes + network.frozen_bytes))
    if name == "auto" and isinstance(network, ModuleNetwork):
        return _WithCpuFallback(network, theta)
    return network.trained(theta)


class _WithCpuFallback(TrainedForecaster):
    """Moves a user's module to the CPU if it fails on the GPU, where it may never have run."""

    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        try:
            return super().forecast(episodes, rollout=rollout)
        except (RuntimeError, TypeError) as error:
            if self.theta.is_cpu:
                raise
            self.theta = self.theta.to(use_cpu(f"{self.name} fails there ({first_line(error)})"))
            return super().forecast(episodes, rollout=rollout)


def _checked_device(network: ModuleNetwork, train: NumericEpisodes, device: str, asked: str) -> str:
    """Check the user's module on `device`. If it fails there, "auto" takes the CPU."""
    try:
        network.check_causal(train, device)
    except InputError as error:
        if device == "cpu" or asked != "auto":
            raise
        network.check_causal(train, "cpu")
        return use_cpu(f"{network.name} fails there ({first_line(error.__cause__ or error)})")
    return device


def recipe_for(
    settings: TrainingSettings,
    steps: int,
    *,
    usual_batch: int,
    usual_lr: float,
    fresh: bool = False,
) -> Recipe:
    return Recipe(
        steps=steps,
        batch_size=settings.batch_size or usual_batch,
        lr=settings.lr or usual_lr,
        optimizer=settings.optimizer,
        alpha=settings.alpha,
        clip=settings.clip or None,
        fresh=fresh,
    )


def summarise(study: Study[E]) -> ModelSummary:
    return ModelSummary(
        name=study.network.name,
        loss=study.train.metric if isinstance(study.train, Histories) else None,
        parameters=study.network.size,
        optimizer=study.recipe.optimizer,
        steps=study.recipe.steps,
        batch_size=study.recipe.batch_size,
        samples=study.samples,
        fresh=study.recipe.fresh,
        device=study.hardware.device,
        recipe=asdict(study.recipe),
    )


def _built_in(
    train: NumericEpisodes, settings: TrainingSettings, lags: int
) -> tuple[ModelSpec, Tensor | None]:
    shape = {"dim": train.dim, "prompt_len": train.prompt_len, "horizon": train.horizon}
    if settings.init is None:
        of_the_data = {"horizon", "lags", "period"}
        chosen = settings.model_dump(include=set(ModelSpec.model_fields) - of_the_data)
        if isinstance(train, Histories):
            period = train.period if train.period and train.period <= train.prompt_len else 1
            chosen |= {"architecture": "patch", "period": period, "power": POWERS[train.metric]}
        elif settings.architecture == "patch":
            raise InputError("--architecture patch is for series, not for tasks. Leave it out.")
        elif settings.architecture == "auto":
            chosen["architecture"] = "gpt2"
        kind = {"continuous": train.is_series, "labels": train.labelled}
        return ModelSpec(**chosen, **shape, **kind, lags=lags), None
    spec, theta = load_model(settings.init)
    alike = spec.labels == train.labelled
    if spec.architecture == "patch":
        # It reads a history of any length, and has a point for either kind of error.
        alike, shape["prompt_len"] = train.is_series, spec.prompt_len
        power = POWERS[train.metric] if isinstance(train, Histories) else 2
        spec = spec.model_copy(update={"power": power})
    if not alike or (spec.continuous and train.trained_on != "outputs"):
        raise InputError(
            f"--init {settings.init}: that model was made for another kind of prompt. Series, "
            "trajectories, and inputs with labels each need their own. Leave out --init."
        )
    if spec.model_dump(include=set(shape)) != shape:
        raise InputError(
            f"--init {settings.init}: that model reads {spec.dim} variables with context "
            f"{spec.prompt_len} and horizon {spec.horizon}, but this data has {train.dim}, "
            f"{shape['prompt_len']} and {train.horizon}. "
            "Set --values, --context and --horizon, or a task's dim and --shots, to match."
        )
    return spec, theta
