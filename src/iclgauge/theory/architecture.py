"""Constants of the Transformer of Def. 1-2: Eq. 7-12 as printed, and their sound forms.

Each layer can scale a token by kappa = N_a B_W1 B_W2 B_V B_O, so the tokens that leave layer l
have norm at most r_l = kappa^l B_P. None of this describes GPT-2.
"""

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.theory.formula import formula
from iclgauge.theory.inputs import Inputs, require_at_most
from iclgauge.theory.magnitude import Magnitude

ASSUMES = (
    "the model is the Transformer of Def. 1-2",
    "tokens, targets and weights obey the norm bounds of Assumption 1",
)
_VALUE_PATH = "n_layers n_heads b_p b_w1 b_w2 b_v b_o"
_NETWORK = f"{_VALUE_PATH} b_q b_k"
_MOST_TERMS = 10**7


def _kappa(x: Inputs) -> Magnitude:
    return x.n_heads * x.b_w1 * x.b_w2 * x.b_v * x.b_o


def _radius(x: Inputs, layer: Floats | int) -> Magnitude:
    return _kappa(x) ** layer * x.b_p


def _layers(x: Inputs) -> Floats:
    return np.arange(1.0, x.n_layers + 1)


def _prefix_lengths(x: Inputs) -> Magnitude:
    """Return the lengths n that Eq. 8-9 average over, as a column against a row of layers."""
    require_at_most(_MOST_TERMS, x.n_layers * x.horizon, "n_layers times horizon")
    return Magnitude.of(x.n_examples * x.horizon) + np.arange(1.0, x.horizon + 1)[:, None]


def _eq11(x: Inputs, n: Magnitude) -> Magnitude:
    depth = x.n_layers * (x.n_layers + 1) / 2
    return x.c_lip * n**2 * x.width * x.b_k * x.b_q * x.b_p * _kappa(x) ** depth


@formula("Eq. 7", "invalid", f"{_VALUE_PATH} b_c", *ASSUMES)
def loss_max_printed(x: Inputs) -> Magnitude:
    """M = 2 kappa^2L B_P + 2 B_C^2. B_P should be squared, so it holds only for B_P <= 1."""
    return 2 * _kappa(x) ** (2 * x.n_layers) * x.b_p + 2 * x.b_c**2


@formula("Eq. 11", "invalid", f"{_NETWORK} width prompt_len c_lip", *ASSUMES)
def input_lipschitz_printed(x: Inputs) -> Magnitude:
    """C_Lip N_p^2 D B_K B_Q B_P kappa^(L(L+1)/2). It forgets that inputs also act as values."""
    return _eq11(x, Magnitude.of(x.prompt_len))


@formula("Eq. 12", "invalid", f"{_NETWORK} width prompt_len c_lip", *ASSUMES)
def last_token_lipschitz_printed(x: Inputs) -> Magnitude:
    """Eq. 11 divided by sqrt(N_p), with the same fault."""
    n = Magnitude.of(x.prompt_len)
    return _eq11(x, n) / n**0.5


@formula("Eq. 8", "invalid", f"{_NETWORK} b_c width n_examples horizon c_lip", *ASSUMES)
def param_lipschitz_printed(x: Inputs) -> Magnitude:
    """G, summed over layers and matrices. It has sqrt(2) for 2 and an unfounded 1/n."""
    layer, n, heads = _layers(x), _prefix_lengths(x), Magnitude.of(x.n_heads)
    mlp, values = x.b_w1 * x.b_w2, heads * x.b_v * x.b_o
    of_mlp = n**0.5 * values**layer * mlp ** (layer - 1) * x.b_p
    of_scores = (
        n**2
        * (mlp * x.b_v * x.b_o) ** ((3 * layer - 1) / 2)
        * heads ** (1.5 * (layer - 1))
        * x.b_p**1.5
    )
    of_values = n**1.5 * mlp**layer * values ** (layer - 1) * x.b_p
    own_layer = (x.b_w1 + x.b_w2) * of_mlp + heads * (
        (x.b_q + x.b_k) * of_scores + (x.b_v + x.b_o) * of_values
    )
    later_layers = _eq11(x, n) ** (1 - layer / x.n_layers) / n
    of_loss = 2**0.5 * (_radius(x, x.n_layers) + x.b_c)
    return of_loss * (later_layers * own_layer).sum() / x.horizon


@formula("Eq. 9", "invalid", f"{_NETWORK} width n_examples horizon", *ASSUMES)
def smoothness_printed(x: Inputs) -> Magnitude:
    """gamma, from the query and key matrices alone. With ReLU no finite value is right."""
    layer, n, width = _layers(x), _prefix_lengths(x), Magnitude.of(x.width)
    h = n**0.5 * _radius(x, layer - 1)
    own_layer = (x.n_heads * width * h) ** 2 * x.b_v * x.b_o * (x.b_q**2 + x.b_k**2)
    growth = n**0.5 * width**1.5 * _kappa(x) * x.b_q * x.b_k * h * (h + 2)
    return (own_layer * growth ** (x.n_layers - layer)).sum() / x.horizon


@formula("Eq. 7", "valid", _VALUE_PATH, *ASSUMES)
def output_bound_sound(x: Inputs) -> Magnitude:
    """r_L, since attention only averages rows."""
    return _radius(x, x.n_layers)


@formula("Eq. 7", "valid", f"{_VALUE_PATH} b_c vocabulary", *ASSUMES)
def loss_max_sound(x: Inputs) -> Magnitude:
    """M = (r_L + B_C)^2. Cross-entropy has ln(1 + (V - 1) exp(sqrt(2) r_L)) for V tokens."""
    if x.vocabulary > 1:
        # Two logits differ by at most this. The rest is ln(V - 1 + exp(-apart)), which is >= 0.
        apart = 2**0.5 * _radius(x, x.n_layers)
        return apart + float(np.log(x.vocabulary - 1 + np.exp(-apart.value)))
    return (_radius(x, x.n_layers) + x.b_c) ** 2


def _layer_gains(x: Inputs) -> Magnitude:
    """Bound how far each layer's rows move when no input row moves by more than 1."""
    return _kappa(x) * (1 + 2 * x.b_q * x.b_k * _radius(x, _layers(x) - 1) ** 2)


@formula("Eq. 11-12", "valid", _NETWORK, *ASSUMES)
def input_lipschitz_sound(x: Inputs) -> Magnitude:
    """K, the product over layers of kappa (1 + 2 B_Q B_K r_(l-1)^2), at any length and width."""
    return Magnitude(_layer_gains(x).ln.sum())


@formula("Eq. 8", "valid", f"{_NETWORK} b_c vocabulary", *ASSUMES)
def param_lipschitz_sound(x: Inputs) -> Magnitude:
    """G: each matrix's effect on its own layer, times the later layers' gains, in quadrature."""
    layer = _layers(x)
    later_layers = Magnitude(np.append(np.cumsum(_layer_gains(x).ln[:0:-1])[::-1], 0.0))
    scores = _radius(x, layer - 1) ** 4 * (x.b_q**2 + x.b_k**2)
    matrices = x.b_w1**-2 + x.b_w2**-2 + (x.b_v**-2 + x.b_o**-2 + scores) / x.n_heads
    of_output = ((_radius(x, layer) * later_layers) ** 2 * matrices).sum() ** 0.5
    # The slope of cross-entropy in the logits is a difference of two probability vectors.
    return (2**0.5 if x.vocabulary > 1 else 2 * (_radius(x, x.n_layers) + x.b_c)) * of_output


@formula("Assumption 1", "valid", "n_layers n_heads width b_w1 b_w2 b_q b_k b_v b_o", *ASSUMES)
def param_radius_sound(x: Inputs) -> Magnitude:
    """The Euclidean radius of the allowed parameters, which number L (4 N_a + 2) D^2."""
    attention = x.n_heads * (x.b_q**2 + x.b_k**2 + x.b_v**2 + x.b_o**2)
    return (x.n_layers * x.width * (attention + x.b_w1**2 + x.b_w2**2)) ** 0.5
