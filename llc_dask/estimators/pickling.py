"""A pickled estimator takes its pretrained networks along, as a model file does."""

from typing import Any

from sklearn.base import BaseEstimator

from ..networks.graphs import hold


class EstimatorWithNetworks(BaseEstimator):
    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        fitted = state.get("model_") or state.get("embedding_")
        return state | {"_graphs": [*fitted.settings.graphs.values()] if fitted else []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for graph in state.pop("_graphs"):
            hold(graph)
        super().__setstate__(state)
