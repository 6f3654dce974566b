"""Wording that messages share."""


def counted(count: float, noun: str) -> str:
    """Such as "1 class" or "2,000 photos"."""
    number = f"{count:,.10g}"
    ending = "" if number == "1" else "es" if noun.endswith("s") else "s"
    return f"{number} {noun}{ending}"
