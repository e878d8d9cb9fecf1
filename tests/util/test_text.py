"""Decoding users' files, whose encoding is detected."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cerebrum.util.text import decode, detect_encoding, normalize

# Starts that a detector may take for a file signature, an escape sequence or a declaration.
STARTS = [
    *("", "BM", "MZ", "%PDF-1.7\n", "GIF89a", "RIFF", "ID3", "OggS", "PK\x03\x04", "\x7fELF"),
    *("\f", "\x1b[31m", "\x1b$B", "~{", "+AGE-", "+/v8", "\ufeff"),
    *("# coding: cp1252\n", "# -*- coding: utf-16 -*-\n", "# coding: latin-1\n"),
    *('<meta charset="windows-1252">', '<?xml version="1.0" encoding="utf-16"?>'),
]
# No NUL: they are how UTF-16 with no byte order mark is recognized, and it can be valid UTF-8.
CHARACTERS = st.characters(codec="utf-8", exclude_characters="\x00")
TEXTS = st.text(CHARACTERS) | st.text("ab \n\f\x1b\x01\x7f") | st.text("ab \n\f\x1béß€“日😀")
SAMPLE = "Le café coûte 5 €, et c'est “très” bon.\nÀ demain.\n"


@settings(derandomize=True, max_examples=1_000, deadline=None)
@given(st.sampled_from(STARTS), TEXTS)
@example("", "a" * 300_000 + "é")
def test_valid_utf_8_is_never_read_as_anything_else(start, text):
    assert decode((start + text).encode()) == normalize(start + text)


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("text", ["é", SAMPLE])
def test_utf_8_is_detected_whatever_the_file_starts_with(start, text):
    assert detect_encoding((start + text).encode()) in ("utf-8", "utf-8-sig")


@pytest.mark.parametrize("text", ["£12.50", "perché è così", "20°C ±2 µm", "name,n\naño,0\n£5,1\n"])
def test_short_western_text_is_not_taken_for_another_script(text):
    assert decode(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    "encoding",
    ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252"],
)
def test_each_supported_encoding_is_read_with_lf_line_ends(encoding):
    assert decode(SAMPLE.replace("\n", "\r\n").encode(encoding)) == SAMPLE


def test_windows_1252_is_detected_after_a_long_run_of_ascii():
    text = "plain\n" * 100_000 + SAMPLE

    assert decode(text.encode("cp1252")) == text


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.binary())
def test_any_bytes_decode_without_an_error(content):
    assert "\r" not in decode(content)
