"""Train and audit a torch model of your own on in-context linear regression.

python examples/own_model.py
"""

import torch
from torch import nn

import iclgauge


class FastWeights(nn.Module):
    """Linear attention: a running mean of y x, read at each input through a learnt matrix.

    iclgauge passes [episode, position, variable] values, in which inputs x and labels
    (y, 0, ..., 0) alternate, and reads the result's first variable at each x.
    """

    def __init__(self, dim):
        super().__init__()
        self.query = nn.Linear(dim, dim, bias=False)
        self.prior_strength = nn.Parameter(torch.ones(()))
        nn.init.zeros_(self.query.weight)

    def forward(self, values):
        positions = torch.arange(values.shape[1], device=values.device)[:, None]
        previous = nn.functional.pad(values, (0, 0, 1, -1))
        memory = (previous * values[..., :1] * (positions % 2)).cumsum(dim=1)
        weights = memory / (positions // 2 + self.prior_strength.exp())
        return (self.query(values) * weights).sum(dim=-1, keepdim=True)


def main(**options):
    options = {"effort": "quick", "lr": 0.03, "task_option": ["dim=5"]} | options
    result = iclgauge.audit("task:linear", learner=FastWeights(5), **options)
    curves = result.error_by_shots
    print("shots  model  averaging  least squares")
    rivals = curves.baselines["averaging"], curves.baselines["least_squares"]
    for shots, *errors in zip(curves.shots, curves.model, *rivals, strict=True):
        print("{:5}  {:5.2f}  {:9.2f}  {:13.2f}".format(shots, *(each.mean for each in errors)))
    print(f"Replacing one training sample moves a loss by {result.stability.beta_mean:.2g}.")
    return result


if __name__ == "__main__":
    main()
