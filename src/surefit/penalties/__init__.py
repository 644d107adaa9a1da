"""What may be added to the deviance, and what inference holds then. Each kind is listed here."""

from surefit.penalties.base import Penalty
from surefit.penalties.elastic_net import ElasticNet
from surefit.penalties.firth import Firth
from surefit.penalties.none import NoPenalty

__all__ = ["PENALTIES", "ElasticNet", "Firth", "NoPenalty", "Penalty"]

PENALTIES: dict[str | None, type[Penalty]] = {
    kind.name: kind for kind in (NoPenalty, Firth, ElasticNet)
}
