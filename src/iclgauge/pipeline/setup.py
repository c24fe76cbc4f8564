"""From settings to a learner that is ready, or a study that is ready to train."""

from dataclasses import dataclass

from torch import Tensor, nn

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.splits import Splits
from iclgauge.errors import InputError
from iclgauge.models.given import UserLearner, as_forecaster
from iclgauge.models.learner import Forecaster
from iclgauge.models.module import ModuleNetwork
from iclgauge.models.network import NumericNetwork
from iclgauge.models.spec import ModelSpec
from iclgauge.pipeline.model_files import load_model
from iclgauge.records.training import ModelSummary
from iclgauge.settings.training import DEFAULT_BATCH_SIZE, TrainingSettings
from iclgauge.training.hardware import Hardware, find_device
from iclgauge.training.recipe import Recipe, Replica
from iclgauge.training.study import Study

_DEFAULT_LR = {"adamw": 3e-3, "adam": 1e-4, "sgd": 1.0}
_LARGEST_MODEL = 2 * 10**9


@dataclass(frozen=True)
class Setup:
    """Exactly one of `study` and `ready` is set."""

    lags: int
    """Values that the model sees at once; the ridge baselines get as many."""
    study: Study[NumericEpisodes] | None = None
    ready: Forecaster | None = None
    spec: ModelSpec | None = None


def set_up(
    splits: Splits[NumericEpisodes],
    settings: TrainingSettings,
    steps: int,
    learner: UserLearner | None = None,
) -> Setup:
    train = splits.train
    hardware = Hardware(
        find_device(settings.device), bf16=settings.bf16, memory=int(settings.memory * 2**30)
    )
    lags = _lags(train, settings)
    spec: ModelSpec | None = None
    start: Tensor | None = None
    network: NumericNetwork
    if learner is None:
        spec, start = _built_in(train, settings, lags)
        network, lags = spec.build(), spec.lags
    elif settings.init is not None:
        raise InputError("Give either a learner or --init, not both.")
    elif isinstance(learner, nn.Module):
        network = ModuleNetwork(learner)
        network.check_causal(train)
        if not network.size:
            return Setup(lags, ready=network.trained(network.initial(0)))
    else:
        return Setup(lags, ready=as_forecaster(learner))
    if network.size > _LARGEST_MODEL:
        raise InputError(
            f"The model would have {network.size:,} parameters; the limit is {_LARGEST_MODEL:,}. "
            "Lower --width or --layers."
        )

    recipe = Recipe(
        steps=steps,
        batch_size=settings.batch_size or min(DEFAULT_BATCH_SIZE, len(train)),
        lr=settings.lr or _DEFAULT_LR[settings.optimizer],
        optimizer=settings.optimizer,
        alpha=settings.alpha,
        clip=settings.clip or None,
    )
    recipe.check_samples(len(train))
    study = Study(
        network=network,
        train=train,
        spare=splits.spare,
        recipe=recipe,
        replica=Replica(seed=settings.seed),
        start=start,
        hardware=hardware,
    )
    return Setup(lags, study=study, spec=spec)


def summarise(study: Study[NumericEpisodes]) -> ModelSummary:
    return ModelSummary(
        name=study.network.name,
        parameters=study.network.size,
        optimizer=study.recipe.optimizer,
        steps=study.recipe.steps,
        batch_size=study.recipe.batch_size,
        samples=len(study.train),
        device=study.hardware.device,
    )


def _lags(train: NumericEpisodes, settings: TrainingSettings) -> int:
    if settings.lags is None:
        usual = 2 if train.segment_len else 3 * train.prompt_len // 4
        fitting = settings.width // train.dim if settings.architecture == "paper" else usual
        return max(1, min(usual, fitting, train.prompt_len))
    if settings.lags > train.prompt_len:
        raise InputError(
            f"--lags {settings.lags} is more than the {train.prompt_len} values of a prompt. "
            f"Use --lags {train.prompt_len} or less."
        )
    return settings.lags


def _built_in(
    train: NumericEpisodes, settings: TrainingSettings, lags: int
) -> tuple[ModelSpec, Tensor | None]:
    shape = {"dim": train.dim, "prompt_len": train.prompt_len, "horizon": train.horizon}
    if settings.init is None:
        chosen = settings.model_dump(include=set(ModelSpec.model_fields) - {"horizon", "lags"})
        return ModelSpec(**chosen, **shape, lags=lags, continuous=not train.segment_len), None
    spec, theta = load_model(settings.init)
    if spec.model_dump(include=set(shape)) != shape:
        raise InputError(
            f"--init {settings.init}: that model reads {spec.dim} variables with context "
            f"{spec.prompt_len} and horizon {spec.horizon}, but this data has {train.dim}, "
            f"{train.prompt_len} and {train.horizon}. "
            "Set --values, --context and --horizon to match."
        )
    return spec, theta
