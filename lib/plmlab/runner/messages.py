"""Wording for the terminal."""

import re


def one_line(message: str) -> str:
    """A message on one line. Pydantic's reports lose their links and type codes."""
    header, _, body = message.partition("\n")
    if subject := re.fullmatch(r"\d+ validation errors? for (.*)", header):
        body = re.sub(r"\n\s+For further information visit .*", "", body)
        body = re.sub(r" \[type=(missing|value_error), .*", "", body)
        body = re.sub(r" \[type=\w+, input_value=(.*), input_type=\w+\]", r" (got \1)", body)
        body = body.replace("Value error, ", "")
        message = f"{subject[1]}: " + re.sub(r"\n\s+", ": ", body.strip()).replace("\n", "; ")
    return " ".join(line.strip() for line in message.splitlines() if line.strip())
