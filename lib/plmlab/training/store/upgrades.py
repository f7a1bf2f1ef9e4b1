"""What earlier versions stored, in today's terms."""

from typing import Any

FORMAT = 2
"""Of records and job files."""


def upgraded_settings(kind: str, settings: dict[str, Any], version: int) -> dict[str, Any]:
    """A run's settings as its class, named `kind`, takes them today."""
    if version < 2 and kind == "ChoiceRun":  # a method's settings moved from the run into the method
        settings = dict(settings)
        name, w0 = settings["method"], settings.pop("w0")
        of_method = {
            "cet": {"w0": w0},
            "bss": {"weight": 0.001, "questions": 8},
            "r3f": {"weight": 1.0, "noise": 1e-5},
        }
        settings["method"] = {"name": name, "settings": of_method.get(name, {})}
    if kind == "ChoiceRun" and "head_dropout" not in settings:
        settings = settings | {
            "head_dropout": settings["recipe"].get("dropout", True),
            "separator": settings["input_format"] != "all_option",  # the other format has no use for it
        }
    if kind == "ContinuationRun" and "layout" not in settings:  # each only where it made a difference
        objectives = set(settings.get("objectives", ()))
        if objectives & {"tlm", "trtd", "camlm", "btmlm"}:
            settings = settings | {"layout": "restarted"}
        if objectives & {"mrtd", "trtd", "veco", "mass", "mbart"}:
            settings = settings | {"warm_up": 0}
    if kind == "ContinuationRun":  # `examples` were only drawn, and changed no score
        settings = {name: value for name, value in settings.items() if name != "examples"}
    if version < 2 and kind == "SmallModel":  # the references now pick BLEU's tokenizer
        settings = {name: value for name, value in settings.items() if name != "language"}
    if kind == "DomainRun":  # these two added to the record, and changed none of its scores
        settings = {
            name: value for name, value in settings.items() if name not in ("probed_rows", "examples")
        }
    if version < 2 and kind == "DomainRun" and "vocabulary" in settings["model"]:
        settings = settings | {"model": upgraded_settings("SmallModel", settings["model"], version)}
    if version < 2 and kind == "CalibrationRun":
        settings = dict(settings)
        name, smoothing = settings["method"], {"alpha": settings.pop("alpha")}
        mixing = {"a": settings.pop("mixup_a"), "layer": settings.pop("mixup_layer")}
        of_method = {
            "smoothing": smoothing,
            "mixup": mixing,
            "mixup_smoothing": mixing | smoothing,
            "guided": {"a": mixing["a"]},
        }
        settings["method"] = {"name": name, "settings": of_method.get(name, {})}
        settings["guide"] = settings["guide"] and upgraded_settings(kind, settings["guide"], version)
    return settings


def upgraded_section(section: dict[str, Any]) -> dict[str, Any]:
    """Drop from a profile's section 0.2.0's list of untrained readers, since all are now compared so."""
    return {name: value for name, value in section.items() if name != "step_0_only"}
