"""Detects credentials without a model, by their format or by the label before them."""

import re

_CREDENTIAL_PATTERNS = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY",
    "a password in an address": r"://[^\s/:@]{0,100}:[^\s/@]{1,200}@",
    "a password": (
        r"\b(?=\S*\d)(?=\S*[a-zA-Z])\S{6,60} "
        r"(?i:(?:as|is) (?:the|my|our) (?:\w+ )?password\b(?! \w))"
        r"|(?i:\blog-?in(?: is|:) )\S{1,60} ?/ ?(?=\S*[\d!$%#*])\S{6}"
    ),
    "an access token": r"\beyJ[\w-]{8,}\.[\w-]{8,}\.|\b(?i:bearer|basic) (?=\S*\d)[\w.+/=-]{16,}",
    "an API key": (
        r"\b(?:(?:sk|rk|pk|gsk|gh[pousr]|github_pat|glpat|xox[a-z]|xapp|hf|npm|pypi|tvly|whsec|onnie)"
        r"[-_](?=[\w-]*[0-9A-Z]|[\w-]*[a-z]{20})[\w-]{16,}"
        r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|SG\.[\w-]{16,}\.)"
        r"|hooks\.slack\.com/services/\w+/\w+/\w+"
    ),
}
_SECRET_NOUN_PATTERN = (
    r"pass(?:words?|wort|phrase|code|wd)|(?<=_)pass|pwd?|pin(?: code)?|secret|token|credentials?"
    r"|(?:door|alarm|access|recovery) code|(?:api|access|secret|private|licen[sc]e|ssh)?[ _-]?key"
    r"|contraseña|mot de passe|senha|wachtwoord|пароль"
)
_LABELLED_VALUE_PATTERN = re.compile(
    rf"(?:(?<![^\W_])(?P<noun>{_SECRET_NOUN_PATTERN})|密码|パスワード)[\"']?"
    r"(?P<link>(?: (?:for|of|to|on|at|de|für) [^\n,;:=]{1,60}?)?"
    r"(?:\s*[:=：是は]\s*| (?:is now|is set to|is|was|are|ist|es|est):? )| to | )"
    r"(?=(?P<value>[^\s,;]+)(?P<rest>\s*[^\s,;]?))",
    re.IGNORECASE,
)
_NON_PASSWORD_WORD_PATTERN = re.compile(
    r"\w+(?:ed|ing|ly|ory|able|al|ive)|secret|private|unknown|weak|strong|wrong|long|short|empty",
    re.IGNORECASE,
)
_CARD_NUMBER_PATTERN = re.compile(r"(?<![\w-])[3-6]\d{3}(?:[ -]?\d){11,12}(?![\w-])")


def detect_credential(text: str) -> str | None:
    """Return a description of the credential type in `text`, or None if there is none."""
    for credential_type, pattern in _CREDENTIAL_PATTERNS.items():
        if re.search(pattern, text):
            return credential_type
    if any(map(_is_labelled_secret, _LABELLED_VALUE_PATTERN.finditer(text))):
        return "a password or key"
    return (
        "a card number"
        if any(map(_has_luhn_checksum, _CARD_NUMBER_PATTERN.findall(text)))
        else None
    )


def _is_labelled_secret(match: re.Match[str]) -> bool:
    value, noun = match["value"].rstrip(".!?)"), (match["noun"] or "pass").lower()
    is_assignment = match["link"].strip() not in ("", "to")
    if len(value) < 4 or re.match(r"1Password|https?:|\d+-[a-z]+$", value):
        return False
    if re.fullmatch(r"v?\d+(\.\d+)+", value):  # A version number.
        return False
    if noun.strip() in ("token", "key") and len(value) < 16:  # Both nouns are ambiguous.
        return False
    if value.isdecimal():
        return is_assignment or noun.startswith(("pin", "pass"))
    if re.search(r"\d|\w[$%&*@#!^+]|[a-z][A-Z].*[A-Z]", value):
        return True
    # A dictionary word counts only if it is unambiguous: "The password is sunflower."
    is_last = not match["rest"].strip() or value != match["value"]
    is_word_password = (
        noun.startswith(("pass", "pw"))
        and is_last
        and not _NON_PASSWORD_WORD_PATTERN.fullmatch(value)
    )
    return is_assignment and (is_word_password or value[0] in "\"'“`" or "=" in match["link"])


def _has_luhn_checksum(card_number: str) -> bool:
    digits = [int(digit) for digit in reversed(card_number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
