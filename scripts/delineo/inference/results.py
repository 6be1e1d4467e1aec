"""From a task's output to a `Result`: the checks of the input, the status and the doubt."""

from delineo.core.config import ModelConfig
from delineo.core.result import Result
from delineo.inference.prediction import PostprocessingResult, Prediction
from delineo.inference.task import Task
from delineo.quality.calibration import compute_doubt
from delineo.quality.inputs import check_calibration, check_layout
from delineo.quality.modality import check_modality

DECISIVE_MODALITY_ODDS = 4
"""Above these odds for another modality, other failed checks are its consequences, and the message omits them."""


def create_result[M](
    task: Task[M],
    config: ModelConfig,
    prediction: Prediction,
    output: PostprocessingResult[M],
    *,
    include_probability: bool = False,
) -> Result[M]:
    frame, foreground = prediction.frame, prediction.input.foreground
    checks = [*output.checks, *check_calibration(frame, output.mask, task.pixel_size_limits_mm)]
    decisive_checks = []
    if prediction.is_annotation:
        checks = [check for check in checks if check.applies_to_annotation]
    elif task.modality:
        checks = [*check_layout(frame, foreground, task.modality), *checks]
        if config.check_kind:
            modality = check_modality(frame, foreground.box, task.modality)
            checks.insert(0, modality)
            decisive_checks = [modality] if modality.threshold_ratio > DECISIVE_MODALITY_ODDS else []
    reasons = dict.fromkeys(check.reason for check in decisive_checks or checks if check.threshold_ratio > 1)
    probability = prediction.probability if include_probability else None
    return Result(
        status="review" if reasons else "ok",
        message=" ".join(reasons),
        measurements=output.measurements,
        mask=output.mask,
        contours=output.contours,
        pixel_size=frame.pixel_size,
        frame=frame.index,
        doubt=compute_doubt(decisive_checks or checks),
        probability=None if probability is None else prediction.transform.resample_to_image(probability, frame.shape),
        parts=output.parts,
        masks=dict(output.masks),
        class_contours=dict(output.class_contours),
        checks={check.name: float(check.threshold_ratio) for check in checks},
        predicted_dice=None if decisive_checks else output.predicted_dice,
    )
