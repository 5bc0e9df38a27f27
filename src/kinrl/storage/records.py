"""What `policy.zip` holds, field by field. Any change to a stored name needs an entry in `migrations.py`."""

from kinrl.effects.results import Breakdown, Effect, Effects, Level, Line
from kinrl.evaluation.value import Balance, Value
from kinrl.features.history import History, HistoryFeature
from kinrl.intervals import Interval
from kinrl.logs.codebook import Codebook, Column, Lever
from kinrl.logs.conditions import Comparison
from kinrl.logs.roles import ROLES, Roles
from kinrl.model_selection.rule import Contender, Selection
from kinrl.pipeline.results import Evaluation, Facts, GuardTest, Result, Succession, Targeting
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.controller import Controller
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.forests import Forest
from kinrl.policies.mixtures import Ensemble, Swapped, Thinned
from kinrl.policies.model import Model
from kinrl.policies.partition import Partition
from kinrl.policies.profiles import Feature, Lookup, Profiles
from kinrl.policies.random_effects import Population, RandomEffects, Terms
from kinrl.policies.recurrent import Recurrence
from kinrl.policies.scoring import AtStep, ScoringPolicy
from kinrl.policies.smooth import Basis, Smooth
from kinrl.policies.tasks import Choice, Explanation, Planning, Score, Search, TaskPolicies
from kinrl.policies.traits import EffectsPosterior, TaskTraits, Trait
from kinrl.settings import Settings
from kinrl.simulator.columns import Columns, Label, Number
from kinrl.simulator.trend import Trend
from kinrl.simulator.world import Simulator
from kinrl.storage.archive import Record

_INPUTS = (
    Record(
        "Codebook", Codebook, "actions columns default_action action_edges stage_actions levers combinations limits"
    ),
    Record("Lever", Lever, "name labels edges"),
    Record("Comparison", Comparison, "name operator value lever"),
    Record("Column", Column, "name labels edges source nearest nominal"),
    Record("Facts", Facts, "rows episodes notes dropped estimated_propensities fingerprint warnings sketch shares"),
    Record("Roles", Roles, " ".join(ROLES), optional=True),
    Record(
        "Settings",
        Settings,
        """discount method sharing nodes seed horizon folds holdout lags explore observe_reward observe_time cost
        max_rate imitate greedy inner_iterations vb_scale concentration posterior leaves capacity discount_per""",
    ),
)

_POLICIES = (
    Record("Alphabet", Alphabet, "codes nearest"),
    Record("BeliefPolicy", BeliefPolicy, "models plans blend"),
    Record("Controller", Controller, "alphabet start emission transition greedy"),
    Record("Ensemble", Ensemble, "members greedy"),
    Record("Graph", DeterministicController, "alphabet start emission successor ranking"),
    Record("Model", Model, "start transition observation code_counts forced favourite reward ending"),
    Record("Swapped", Swapped, "policy swaps"),
    Record("Thinned", Thinned, "policy kept free instead"),
)

_SCORING = (
    Record(
        "ScoringPolicy",
        ScoringPolicy,
        "history scorers traits action_count default_action unit is_tree prices recurrence",
        habits="behaviour_policy",
        departures="random_effects",
    ),
    Record("Recurrence", Recurrence, "inputs entry loop feed decay"),
    Record("History", History, "features columns"),
    Record("HistoryFeature", HistoryFeature, "name input code summary rate restart fill numbers lag less"),
    Record("Forest", Forest, "roots splits thresholds children values"),
    Record("Smooth", Smooth, "basis weights"),
    Record("Basis", Basis, "features lows highs centres scales directions offsets"),
    Record("AtStep", AtStep, "clock stages"),
    Record("Departures", RandomEffects, "terms inputs usual unit"),
    Record("Terms", Terms, "actions features centres scales shares"),
)

_SHARING = (
    Record("TaskTraits", TaskTraits, "traits values errors effects"),
    Record("Trait", Trait, "name kind column label signal strength"),
    Record("RandomEffects", EffectsPosterior, "population grams moments centre discount groups"),
    Record("Population", Population, "log_shares means covariance noise"),
    Record("Trained", TaskPolicies, "tasks partition choices pool profiles traits"),
    Record("Choice", Choice, "policy method setting pooled q planning search explanation"),
    Record("Planning", Planning, "model tabular constant"),
    Record("Search", Search, "converged objectives scores likelihoods"),
    Record("Explanation", Explanation, "tree relevance"),
    Record("Score", Score, "method setting lead"),
    Record("Partition", Partition, "labels samples"),
    Record("Profiles", Profiles, "log_shares observations rewards baseline_variance features"),
    Record("Lookup", Lookup, "view keys values"),
    Record("Feature", Feature, "column log_chances"),
)

_SIMULATOR = (
    Record(
        "Simulator",
        Simulator,
        "history recurrence weights trend columns factors traits whitener stake ceiling limits default_action steps "
        "closings counts_repeats steered_labels",
        habits="behaviour_policy",
    ),
    Record("SimulatedTrend", Trend, "weights errors"),
    Record("SimulatedColumns", Columns, "numbers labels gaps unrelated exits"),
    Record("SimulatedNumber", Number, "place usual slope level scale values rounded spelled lowest highest"),
    Record("SimulatedLabel", Label, "place codes"),
)

_VALUES = (
    Record("Findings", Evaluation, "value by_group rivals effects constant latest targeting guards"),
    Record("GuardTest", GuardTest, "column sign limit margin logger policy passed frontier"),
    Record("Succession", Succession, "gain replaced previous"),
    Record("Targeting", Targeting, "share gain"),
    Record("Selection", Selection, "winner contenders tree_loss"),
    Record("Contender", Contender, "name gain error"),
    Record("Balance", Balance, "covariate before after"),
    Record("Interval", Interval, "estimate low high"),
    Record(
        "Value",
        Value,
        """policy logger gain horizon episodes effective_episodes basis per_decision lags importance self_normalized
        doubly_robust warnings others disagreement support similar_tasks sensitivity balance anytime""",
    ),
    Record("Effects", Effects, "reference reference_is_default reference_rows reference_mean actions"),
    Record("Effect", Effect, "rows mean plain effect risk_ratio time moderators groups lags"),
    Record("Breakdown", Breakdown, "levels line"),
    Record("Level", Level, "label rows effect difference position"),
    Record("Line", Line, "first last start end slope"),
)

RECORDS = (
    Record(
        "Result",
        Result,
        """codebook roles task_names facts settings trained selection identity succession simulator aliases
        charges_costs""",
        findings="evaluation",
    ),
    *_INPUTS,
    *_POLICIES,
    *_SCORING,
    *_SHARING,
    *_SIMULATOR,
    *_VALUES,
)
