"""Two standard tasks, each with a class model of its family."""

import numpy as np

from kinrl.transfer.model import ClassModel
from kinrl.transfer.tasks import Task

_PHI = {
    "1 - p(2, b, 1) * p(2, b, 2)": 0.91,
    "1 - p(3, b, 1) * p(3, b, 3)": 0.79,
    "1 - p(4, a, 1) * p(4, a, 4)": 0.8725,
    "p(3, a, 4) - p(2, a, 2) * p(2, a, 3)": 0.6156,
    "p(1, a, 1) - p(4, b, 4)": 0,
}


def paper_chain() -> Task:
    """Sunmola and Wyatt's four-state chain (Table 1), from state 1."""
    under_a = [[0.8, 0.15, 0.05, 0], [0, 0.16, 0.84, 0], [0, 0, 0.25, 0.75], [0.85, 0, 0, 0.15]]
    under_b = [[0.2, 0.6, 0.15, 0.05], [0.9, 0.1, 0, 0], [0.7, 0, 0.3, 0], [0.2, 0, 0, 0.8]]
    return _task(paper_chain_model(), np.stack([under_a, under_b], axis=1))


def paper_chain_model(tolerance: float = 0.05) -> ClassModel:
    """The class model of their Figure 1, with their working prior. They give no tolerance or discount."""
    document = {
        "states": ["1", "2", "3", "4"],
        "actions": ["a", "b"],
        "discount": 0.95,
        "prior": [1, 1, 1, 20],
        "reward": [{"action": "b", "to": "4", "value": 1000}, {"to": "1", "value": 10}],
        "direct": [
            {"expression": text, "equals": phi, "tolerance": tolerance, "weight": 0.2} for text, phi in _PHI.items()
        ],
        "indirect": [{"expression": "policy(2) == policy(3)", "weight": 0.2}],
    }
    return ClassModel.from_dict(document, source="the paper's chain")


def five_chain(slip: float = 0.2) -> Task:
    """The five-state Chain. Action a moves on and b goes back to 1; with `slip`, they trade places."""
    onward, back = np.eye(5)[[1, 2, 3, 4, 4]], np.eye(5)[[0] * 5]
    rows = [(1 - slip) * onward + slip * back, slip * onward + (1 - slip) * back]
    return _task(five_chain_model(), np.stack(rows, axis=1))


def five_chain_model() -> ClassModel:
    """Each action moves on or goes back, and slips equally often everywhere. How often is not said."""
    rows = [(state, action, min(state + 1, 5)) for state in range(1, 6) for action in "ab"]
    slips = [f"p({state}, {action}, {1 if action == 'a' else onward})" for state, action, onward in rows]
    document = {
        "states": ["1", "2", "3", "4", "5"],
        "actions": ["a", "b"],
        "discount": 0.95,
        "prior": 1,
        "reward": [{"to": "1", "value": 2}, {"from": "5", "to": "5", "value": 10}],
        "direct": [
            *(f"p({state}, {action}, 1) + p({state}, {action}, {onward}) == 1" for state, action, onward in rows),
            *(f"{slip} == {slips[0]}" for slip in slips[1:]),
        ],
    }
    return ClassModel.from_dict(document, source="the five-state Chain")


def _task(model: ClassModel, transition: np.ndarray) -> Task:
    assert model.reward is not None
    return Task(model.states.labels, model.actions.labels, transition, model.reward, np.eye(len(transition))[0])
