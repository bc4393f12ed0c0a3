"""Count each request's overrides in the frontend, which alone knows the tokens that were kept."""

from dataclasses import dataclass
from typing import Any

from vllm.logger import init_logger

from vllm_hangul_bias.policy.modes import report_field
from vllm_hangul_bias.vllm.calls import current_call, is_counted
from vllm_hangul_bias.vllm.metrics import counters
from vllm_hangul_bias.vllm.names import LOGGER, NAME
from vllm_hangul_bias.vllm.overrides import overrides_in
from vllm_hangul_bias.vllm.requests import Heading, heading_of

logger = init_logger(LOGGER)

_LONGEST_ID = 200  # a client chooses it


@dataclass
class Report:
    """One prompt's, over all of its choices."""

    request_id: str
    heading: Heading
    unfinished_choices: int
    overrides: int = 0
    is_whole: bool = True

    def add(self, overrides: int | None) -> None:
        if overrides is None:
            # The processor is not called for a batch that has no policy.
            if self.heading.policy != "off":
                self.is_whole = False
                logger.warning_once("%s: this model runner or scheduler loses the overrides.", NAME)
            return
        # At the first, since a request that is aborted has no last output.
        if overrides and not self.overrides:
            model_name, preset, _, is_shadow = self.heading
            counters().overridden.labels(model_name, preset).inc()
            verb = "would have overridden" if is_shadow else "overrode"
            name = self.request_id[:_LONGEST_ID]
            logger.info("%s %s the model in request %r, under %s.", NAME, verb, name, preset)
        self.overrides += overrides


def summary(reports: list[Report]) -> dict[str, object] | None:
    """Return the field that a response gets, or None while a choice is unfinished."""
    if not reports or any(report.unfinished_choices for report in reports):
        return None
    policies = dict.fromkeys(report.heading.policy for report in reports)
    total = sum(r.overrides for r in reports) if all(r.is_whole for r in reports) else None
    return report_field("; ".join(policies), total)


def open_report(original: Any, outputs: Any, request: Any, *args: Any, **options: Any) -> None:
    original(outputs, request, *args, **options)
    state, call = outputs.request_states.get(request.request_id), current_call.get()
    heading = heading_of(getattr(request.sampling_params, "extra_args", None))
    if not (state and heading and is_counted()):
        return
    # Several choices share a parent, and a streamed input comes here once for each piece.
    holder = state.parent_req or state
    if not hasattr(holder, "hangul_bias_report"):
        choices = state.parent_req.n if state.parent_req else 1
        holder.hangul_bias_report = Report(state.external_req_id, heading, choices)
        if call:
            call.reports.append(holder.hangul_bias_report)
    state.hangul_bias_report = holder.hangul_bias_report


def count_overrides(
    original: Any, outputs: Any, engine_core_outputs: list[Any], *args: Any, **options: Any
) -> Any:
    running = outputs.request_states
    states = [running.get(step.request_id) for step in engine_core_outputs]
    # This first, since from vLLM 0.32 it drops the tokens that follow a stop string.
    result = original(outputs, engine_core_outputs, *args, **options)
    for step, state in zip(engine_core_outputs, states, strict=True):
        if report := getattr(state, "hangul_bias_report", None):
            report.add(overrides_in(step))
            if step.request_id not in running:
                del state.hangul_bias_report
                report.unfinished_choices -= 1
                _attach(report, [state.queue.output] if state.queue else result.request_outputs)
    return result


def _attach(report: Report, request_outputs: list[Any]) -> None:
    if field := summary([report]):
        for output in request_outputs:
            if getattr(output, "request_id", None) == report.request_id:
                setattr(output, NAME, field)
