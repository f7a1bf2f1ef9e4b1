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
