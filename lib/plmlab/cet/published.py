"""Zheng et al.'s accuracy table: test accuracy (%) with RoBERTa-large, at the best dev epoch."""

MODEL = "roberta-large"
PARAMETERS = "355.361 M"  # with the multiple-choice head, as the implementation note gives it

TITLES = {
    "csqa": "CommonsenseQA",
    "obqa": "OpenBookQA",
    "arc_easy": "ARC-Easy",
    "arc_challenge": "ARC-Challenge",
    "qasc": "QASC",
    "piqa": "PIQA",
    "siqa": "Social IQa",
}
TRAINING_ROWS = {"csqa": 8520, "obqa": 4957}
METHODS = {
    "finetune": "Fine-tuning",
    "bss": "BSS",
    "childtune_f": "ChildTune-F",
    "childtune_d": "ChildTune-D",
    "mixout": "Mixout",
    "noisytune": "NoisyTune",
    "r3f": "R3F",
    "recadam": "RecAdam",
    "reinit": "ReInit",
    "cet": "CET",
}
ACCURACY = {  # in the order of TITLES
    "Fine-tuning": [75.74, 68.12, 67.66, 45.98, 54.04, 78.62, 77.46],
    "BSS": [76.21, 68.64, 68.24, 46.62, 53.82, 78.20, 77.35],
    "ChildTune-F": [75.50, 69.84, 68.17, 46.30, 54.41, 77.61, 75.87],
    "ChildTune-D": [76.76, 69.36, 67.86, 45.28, 55.77, 78.32, 78.20],
    "Mixout": [76.09, 69.70, 67.85, 44.87, 57.34, 79.22, 77.89],
    "NoisyTune": [76.01, 67.56, 67.61, 46.05, 54.43, 78.61, 76.59],
    "R3F": [76.59, 68.47, 68.13, 47.01, 55.69, 79.38, 77.05],
    "RecAdam": [75.43, 70.68, 68.07, 45.90, 54.62, 78.26, 76.71],
    "ReInit": [75.51, 69.92, 67.63, 46.68, 52.12, 78.61, 77.79],
    "CET": [76.82, 70.76, 68.53, 47.52, 57.57, 79.43, 78.76],
}


def published_accuracy(data: str, method: str) -> float:
    """Return one cell of the table, by the titles of its column and its row."""
    return ACCURACY[method][list(TITLES.values()).index(data)]


def published_gain(data: str, rival: str) -> float | None:
    """Return CET's cell of the table minus the rival's, both by title, or None if the table lacks either."""
    if data not in TITLES.values() or rival not in ACCURACY:
        return None
    return round(published_accuracy(data, "CET") - published_accuracy(data, rival), 2)
