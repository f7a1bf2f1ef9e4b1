"""Zheng et al.'s test accuracy (%) with RoBERTa-large."""

TITLES = {
    "csqa": "CommonsenseQA",
    "obqa": "OpenBookQA",
    "arc_easy": "ARC-Easy",
    "arc_challenge": "ARC-Challenge",
}
ACCURACY = {  # in the order of TITLES
    "Fine-tuning": [75.74, 68.12, 67.66, 45.98],
    "BSS": [76.21, 68.64, 68.24, 46.62],
    "ChildTuneF": [75.50, 69.84, 68.17, 46.30],
    "ChildTuneD": [76.76, 69.36, 67.86, 45.28],
    "Mixout": [76.09, 69.70, 67.85, 44.87],
    "NoisyTune": [76.01, 67.56, 67.61, 46.05],
    "RecAdam": [75.43, 70.68, 68.07, 45.90],
    "ReInit": [75.51, 69.92, 67.63, 46.68],
    "R3F": [76.59, 68.47, 68.13, 47.01],
    "CET": [76.82, 70.76, 68.53, 47.52],
}
PAPER = {
    (data, method): score
    for method, scores in ACCURACY.items()
    for data, score in zip(TITLES.values(), scores, strict=True)
}
PAPER_GAINS = {
    (data, method): round(PAPER[data, "CET"] - score, 2) for (data, method), score in PAPER.items()
}
"""CET's accuracy minus each rival's."""
