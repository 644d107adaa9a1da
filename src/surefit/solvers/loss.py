"""The training loss: the mean negative log-likelihood, at dispersion 1."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from surefit.engine.rows import Rows
from surefit.likelihoods import Likelihood
from surefit.solvers.optimum import Checkpoint
from surefit.solvers.sums import weight_and_loglik


class Progress(NamedTuple):
    """One row of a fit's history. The accuracy is NaN unless the model is a classifier."""

    epoch: int
    loss: float
    accuracy: float

    def __str__(self) -> str:
        accuracy = "" if math.isnan(self.accuracy) else f", accuracy {self.accuracy:.4f}"
        return f"epoch {self.epoch:,}: loss {self.loss:.6f}{accuracy}"


@dataclass(frozen=True)
class Loss:
    """Turns a deviance into the loss. The mean is over the prior weights."""

    weight: float
    saturated: float

    @classmethod
    def of(cls, rows: Rows, likelihood: Likelihood) -> "Loss":
        return cls(*weight_and_loglik(rows, likelihood, 1.0))

    def progress(self, checkpoint: Checkpoint) -> Progress:
        """Return the loss and accuracy at a checkpoint."""
        loss = (checkpoint.deviance / 2 - self.saturated) / self.weight
        return Progress(checkpoint.epoch, loss, checkpoint.correct / self.weight)
