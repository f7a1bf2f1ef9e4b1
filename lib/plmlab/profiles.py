"""The profiles, and what each allows of its data. Their parameters are in notebooks/profiles/."""

from typing import Literal, NamedTuple

from plmlab.errors import unknown


class Profile(NamedTuple):
    sample: Literal["always", "if need be", "never"]
    """When the built-in sample stands in for a named set."""
    needs_all_rows: bool = False
    """A copy with fewer rows than were published is refused."""


PROFILES = {
    "smoke": Profile(sample="always"),
    "quick": Profile(sample="if need be"),
    "cpu": Profile(sample="never"),
    "deciding": Profile(sample="never"),
    "paper": Profile(sample="never", needs_all_rows=True),
}


def find_profile(name: str) -> Profile:
    if name not in PROFILES:
        raise unknown("profile", name, PROFILES)
    return PROFILES[name]
