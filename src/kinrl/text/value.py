"""A value, and the evidence for it."""

import numpy as np

from kinrl.evaluation.value import Value
from kinrl.intervals import Interval
from kinrl.logs.episodes import OUTDATED
from kinrl.logs.labels import counted, quoted
from kinrl.logs.log import Log
from kinrl.pipeline.results import Result
from kinrl.settings import Settings
from kinrl.text.numbers import estimate, limits, number, percent, with_limits
from kinrl.text.vocabulary import Quote, Vocabulary, sentence, series

PRACTICE = "current practice"
RIVALS = {"constant": "the best constant rule", "pooled": "one policy for all tasks", "baseline": "the baseline"}
BALANCED = 0.1
_ESTIMATORS = {
    "importance": "importance sampling",
    "self_normalized": "self-normalised importance sampling",
    "doubly_robust": "doubly robust",
    "fitted_q": "fitted Q evaluation",
    "marginalized": "marginalised doubly robust",
    "first_order": "the sum of single decisions' effects",
    "model": "hidden-state model",
    "simulator": "simulator of the held-out rows",
}
_HOPELESS, _TRIFLING, _NOTICEABLE = 100, 0.001, 0.01


def headline(value: Value, rival: str = PRACTICE) -> str:
    if value.verdict != "unclear":
        return f"The policy is {value.verdict} than {rival}"
    doubt = "This log cannot tell" if value.gain.low is None else "It is unclear"
    return f"{doubt} whether the policy beats {rival}"


def verdict_sentence(value: Value, rival: str = PRACTICE, terms: Vocabulary | None = None) -> str:
    terms = terms or Vocabulary.of_value(value)
    share = percentage_sentence(value, terms) * (rival == PRACTICE)
    return f"{headline(value, rival)}. {gain_sentence(value, terms)} {share}".strip()


def gain_sentence(value: Value, terms: Vocabulary) -> str:
    """Empty where there is no interval, since the bare estimate would be taken for a finding."""
    gain, per = value.gain, terms.per(value.horizon)
    if gain.low is None:
        return ""
    if value.verdict == "unclear":
        claim = f"Its {terms.gain} in {terms.reward} is estimated at"
    elif value.verdict == "worse":
        claim, gain = f"It {'raises' if terms.roles.minimize else 'lowers'} {terms.reward} by", -gain
    elif terms.roles.minimize:
        claim = f"Its saving in {terms.reward} is"
    else:
        claim = f"It raises {terms.reward} by"
    return f"{claim} {estimate(gain)} {per} (95% interval {limits(gain)})."


def percentage_sentence(value: Value, terms: Vocabulary) -> str:
    """Empty unless the verdict is clear, and current practice's own value far enough from zero to be a base."""
    base = abs(value.logger.estimate)
    if value.verdict == "unclear" or value.logger.low is None or base <= 3 * value.logger.margin:
        return ""
    verb = "costs" if terms.roles.minimize else "earns" if value.logger.estimate > 0 else "loses"
    return f"That is {number(100 * abs(value.gain.estimate) / base, 2)}% of what {PRACTICE} {verb}."


def levels_sentence(value: Value, terms: Vocabulary, rival: str = PRACTICE) -> str:
    verb = "costs" if terms.roles.minimize else "earns"
    return f"The policy {verb} {with_limits(value.policy)}, and {rival} {with_limits(value.logger)}."


def outlook(value: Value, terms: Vocabulary | None = None) -> str:
    """Why the verdict is unclear, and what would settle it. Empty for a clear one."""
    terms = terms or Vocabulary.of_value(value)
    if value.verdict != "unclear":
        return ""
    if value.gain.low is None:
        if value.warnings or (value.support or 1) < 1:
            return "The log does not support an interval for this policy; see the warnings."
        return f"The log has too few {terms.unit}s in which {PRACTICE} acted like the policy to give an interval."
    if acts_alike(value):
        return f"The policy did just what {PRACTICE} did, so only a log with other actions could show a better one."
    if 1.96 * value.disagreement > value.gain.margin / 2:
        return (
            "Much of the doubt is disagreement between estimators, which more of the same data need not reduce. "
            "A randomised trial of the policy would."
        )
    if (more := value.more_episodes) is None:
        return f"Nothing in this log shows a {terms.gain}."
    if more > _HOPELESS * value.episodes:
        return f"A {terms.gain} this small would take over {_HOPELESS} times as many {terms.unit}s to confirm."
    if value.basis == "model" and more < value.episodes:
        why = f"Most of the doubt is in the models, which must guess where the policy leads. If the {terms.gain}"
    else:
        why = f"The {terms.gain} is small beside the spread of {terms.reward} from one {terms.unit} to the next. If it"
    return (
        f"{why} is as it looks, a pilot of about {more:,} {terms.unit}s would confirm it. kinrl plan sizes one for the "
        f"least {terms.gain} that is worth having."
    )


def basis_sentence(value: Value, terms: Vocabulary | None = None) -> str:
    terms = terms or Vocabulary.of_value(value)
    if value.basis == "weights":
        return (
            f"The estimate is doubly robust: it reweights the log's {counted(value.episodes, terms.unit)}, "
            f"whose effective sample size for this policy is {value.effective_episodes:,.0f}."
        )
    if value.horizon == 1:
        return "Too few logged decisions match the policy to reweight them, so the estimate comes from models."
    return (
        f"Too few logged {terms.unit}s follow the policy for all {value.horizon:,} decisions to reweight them, so the "
        "estimate comes from models, which can share a bias."
    )


def per_decision_sentence(value: Value, terms: Vocabulary | None = None) -> str:
    """Empty where there is one step, and so one gain."""
    terms = terms or Vocabulary.of_value(value)
    if value.horizon == 1:
        return ""
    span = f"that decision and the next {value.lags}" if value.lags else "that decision"
    gain, usual = value.per_decision, abs(value.gain.estimate) / value.horizon
    trifling = gain.low is not None and abs(gain.estimate) + gain.margin <= _TRIFLING * usual
    size = "next to nothing" if trifling else with_limits(gain)
    return (
        f"If the policy made just one decision and {PRACTICE} all the others, the {terms.gain} at {span} would be "
        f"{size}. This is an excursion effect: it leaves out what comes later. "
        f"{'' if trifling else opposed_signs(value)}"
    ).strip()


def opposed_signs(value: Value) -> str:
    """Why the gain per decision may run against the gain per episode."""
    if value.per_decision.verdict == "worse" and value.gain.estimate > 0:
        return "The policy gives something up at once, and earns it back later."
    if value.per_decision.verdict == "better" and value.gain.estimate < 0:
        return "The policy is ahead at once, and pays for it later."
    return ""


def support_sentence(value: Value) -> str:
    if value.support is None:
        return ""
    if value.support == 1:
        return f"In 100% of its decisions, the policy takes an action that {PRACTICE} also tried in such situations."
    return (
        f"In {percent(value.support)} of its decisions, the policy takes an action that {PRACTICE} also tried in such "
        "situations. The log cannot show what the rest earn."
    )


def sensitivity_sentence(value: Value, terms: Vocabulary) -> str:
    if value.sensitivity is None:
        return ""
    return (
        f"To overturn the verdict, a hidden confounder would have to explain {number(100 * value.sensitivity, 2)}% "
        f"of the unexplained variance of both the action and {terms.reward}."
    )


def balance_sentence(value: Value, terms: Vocabulary) -> str:
    if not value.balance:
        return ""
    worst = max(value.balance, key=lambda each: each.after)
    outcome = "balances the covariates" if worst.after < BALANCED else "leaves some covariates out of balance"
    return (
        f"Weighting {outcome}: the largest standardised difference left is {worst.after:.2f}, in "
        f"{terms.quote(worst.covariate)}, and under {BALANCED} is the usual standard."
    )


def disagreement_sentence(value: Value) -> str:
    if not value.disagreement:
        return ""
    return (
        f"The estimators that the gain rests on differ with a standard deviation of {number(value.disagreement, 2)}, "
        "which the intervals allow for."
    )


def anytime_sentence(value: Value) -> str:
    return "The intervals stay valid however often this growing log is looked at." * value.anytime


def similar_sentence(value: Value, terms: Vocabulary) -> str:
    if value.similar_tasks is None:
        return ""
    return (
        f"For other {terms.task}s like those in the log, each with as much data, the {terms.gain} would be "
        f"{with_limits(value.similar_tasks)}."
    )


def latest_sentence(value: Value, latest: Value, terms: Vocabulary) -> str:
    if latest.verdict == "unclear":
        outcome = f"The latest {terms.unit}s are not enough to show a {terms.gain} on their own"
    elif latest.verdict == "worse":
        outcome = f"The policy does worse than {PRACTICE} on the latest {terms.unit}s"
    else:
        outcome = f"The {terms.gain} {'holds' if value.verdict == 'better' else 'shows'} on the latest {terms.unit}s"
    return (
        f"{outcome}: a policy learnt from the earlier ones has a {terms.gain} of {with_limits(latest.gain)} "
        f"on the last {latest.episodes:,}."
    )


def scope_sentence(result: Result) -> str:
    terms = Vocabulary.of(result)
    if result.settings.holdout:
        return f"These figures value the very policy delivered, on {terms.unit}s that were held back from the fit."
    return (
        f"The figures are cross-fitted: each {terms.unit} scores a policy that was learnt in the same way without it."
    )


def plain_mean_sentence(result: Result, log: Log, terms: Vocabulary) -> str:
    """Why current practice's value is not the mean that the user would work out. Empty where it is."""
    value, settings, episodes = result.evaluation and result.evaluation.value, result.settings, log.episodes
    plain = float(episodes.filled_rewards.sum()) / len(episodes)
    if not value or abs(value.logger.estimate - plain) <= max(_NOTICEABLE * abs(plain), value.logger.margin / 2):
        return ""
    causes = {
        f"discounts later rewards by {_discounting(settings)}": settings.discount < 1 and not terms.one_step,
        f"counts only the first {value.horizon:,} decisions": value.horizon < episodes.longest,
        "allows for the actions' own costs": settings.cost,
        "uses the rows' weights": result.roles.weight,
        "allows for censoring": result.roles.censored,
        "allows for unknown rewards": np.isnan(episodes.rewards).any() and not result.roles.censored,
        "leaves out the rows from before the world changed": OUTDATED in episodes.record,
    }
    reasons = series([cause for cause, holds in causes.items() if holds], most=len(causes))
    return reasons and f"The log's plain mean is {number(plain)} per {terms.unit}. The value here {reasons}."


def units_sentence(result: Result, terms: Vocabulary) -> str:
    """What has been done to the rewards before they were summed."""
    settings, parts = result.settings, []
    if settings.discount < 1 and not terms.one_step:
        parts.append(f"are discounted by {_discounting(settings)}")
    if settings.cost:
        parts.append("allow for the actions' own costs")
    return sentence(f"values {' and '.join(parts)}") if parts else ""


def evidence_sentences(value: Value, terms: Vocabulary) -> list[str]:
    """In brief, beginning with the two values. Those that do not apply are empty."""
    return [
        levels_sentence(value, terms),
        similar_sentence(value, terms),
        per_decision_sentence(value, terms),
        basis_sentence(value, terms),
        support_sentence(value) * (value.support != 1),
        balance_sentence(value, terms),
        sensitivity_sentence(value, terms),
        anytime_sentence(value),
    ]


def estimators_of(value: Value) -> dict[str, Interval]:
    """The policy's value by each estimator, under its usual name."""
    found = {name: getattr(value, name) for name in ("importance", "self_normalized", "doubly_robust")}
    return {_ESTIMATORS.get(name, name): each for name, each in (found | dict(value.others)).items()}


def size_sentence(result: Result, terms: Vocabulary) -> str:
    """How much was read, and how much was left out."""
    facts, tasks = result.facts, len(result.task_names)
    episodes = "" if terms.one_step else f" in {counted(facts.episodes, terms.unit)}"
    dropped = sum(facts.dropped.values())
    left_out = f", after leaving out {counted(dropped, 'row')}" if dropped else ""
    return (
        "The log holds "
        f"{counted(facts.rows, 'decision')}{episodes}{f' of {tasks:,} {terms.task}s' * (tasks > 1)}{left_out}."
    )


def acts_alike(value: Value) -> bool:
    """Whether the policy and a rival could not be told apart on any held-out row."""
    return value.per_decision == Interval(0, 0, 0) and value.gain.estimate == 0


def rival_name(rival: str, result: Result | None, terms: Vocabulary) -> str:
    if rival != "constant" or not (result and result.evaluation) or result.evaluation.constant is None:
        return RIVALS[rival].replace("task", terms.task)
    often = "mostly" if result.settings.max_rate else "always"
    return f"{RIVALS[rival]} ({often} {terms.quoted_action(result.evaluation.constant)})"


def constant_action(result: Result) -> str | None:
    """The one action that every task is always given, if there is one."""
    found = {int(each.setting) if each.method == "constant" else None for each in result.trained.choices}
    return None if len(found) > 1 or (action := found.pop()) is None else result.codebook.actions[action]


def personalising_sentence(rival: str, value: Value, result: Result | None = None, quote: Quote = quoted) -> str:
    terms = Vocabulary.of(result, quote) if result else Vocabulary.of_value(value)
    name = rival_name(rival, result, terms)
    if rival == "constant" and result and result.evaluation and (own := constant_action(result)) is not None:
        if own != (best := result.evaluation.constant) and best is not None:
            name = f"a constant rule, though parts of the log favour always {terms.quoted_action(best)}"
        return f"The policy is itself {name}. The more personal ones that were tried did no better."
    if acts_alike(value):
        return f"On held-out rows, the policy acts just like {name}."
    if value.verdict == "unclear":
        return f"The policy does about as well as {name}: its {terms.gain} over that is {with_limits(value.gain)}."
    size = value.gain if value.verdict == "better" else -value.gain
    return f"The policy is {value.verdict} than {name}, by {with_limits(size)}."


def _discounting(settings: Settings) -> str:
    return f"{settings.discount:g} " + (f"for each {settings.discount_per}" if settings.discount_per else "a step")
