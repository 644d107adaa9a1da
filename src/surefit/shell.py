"""Writing a command so that it can be pasted into the user's shell."""

import os
import re
import shlex
from collections.abc import Sequence

_BARE = re.compile(r"-[\w-]*|[\w./\\][\w./\\:=+-]*")
"""PowerShell would split a word that starts with a dash at its first dot or colon."""
_LIVE_IN_DOUBLE_QUOTES = re.compile('[$`"“”„]')
_SINGLE_QUOTES = re.compile("['‘’‚‛]")
_GARBLED_BY_OLD_POWERSHELL = re.compile(r'\A\Z|"|\s.*\\\Z', re.DOTALL)
"""Before 7.3 it drops empty words and double quotes, and lets a backslash escape a closing one."""


def command_text(words: Sequence[str], windows: bool = os.name == "nt") -> str:
    """Quote the words of a `surefit` command, or some of them, for a POSIX shell or for Windows.

    On Windows the text suits PowerShell, and cmd.exe too wherever one spelling suits both.

    Example:
        >>> print(command_text(["surefit", "fit", "a.csv", "y ~ x | shop"], windows=True))
        surefit fit a.csv "y ~ x | shop"
        >>> print(command_text(["--exposure", "`years at risk`"], windows=True))
        --exposure '`years at risk`'
    """
    if not windows:
        return shlex.join(words)
    is_whole = bool(words) and words[0] == "surefit"
    if not (is_whole and any(map(_GARBLED_BY_OLD_POWERSHELL.search, words))):
        return " ".join(map(_for_powershell, words))
    # No spelling of such a word suits both old and new versions, so ask each for the old rules.
    words = [_for_the_program(x) if _GARBLED_BY_OLD_POWERSHELL.search(x) else x for x in words]
    command = " ".join(map(_for_powershell, words))
    return f"& {{ $PSNativeCommandArgumentPassing = 'Legacy'; {command} }}"


def _for_powershell(word: str) -> str:
    if _BARE.fullmatch(word):
        return word
    if not _LIVE_IN_DOUBLE_QUOTES.search(word):
        return f'"{word}"'
    return "'" + _SINGLE_QUOTES.sub(r"\g<0>\g<0>", word) + "'"


def _for_the_program(word: str) -> str:
    """Quote a word as a Windows program reads it from its command line.

    Quotes are doubled, and not escaped, because PowerShell counts them to see if it must add any.
    """
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'
