"""Remove the reasoning blocks of an answer.

Arrow's RE2 runs the public patterns too, so they have no lookarounds.
"""

import re

#: A tag may have a namespace or a suffix, as in `<seed:think>` and `<thinking_process>`.
_THOUGHT = r"(?:\w+[:_])?(?:think|thinking|thoughts?)(?:_\w+)?"
_OTHER_NAMES = r"(?:analysis|reasoning|reason|rationale|reflection|scratchpad|(?:inner_)?monologue)"

#: The markers of reasoning models. A chat template may open such a block in the prompt.
THOUGHT_START = (
    rf"[<◁\[]\|?{_THOUGHT}\|?[>▷\]]|<\|(?:begin_of|start_of)_thought\|>|<\|channel>|<unused94>"
    r"|^\s*thinking\.\.\.\n|<details type=.reasoning"
)
THOUGHT_END = (
    rf"[<◁\[]\|?/{_THOUGHT}\|?[>▷\]]|<\|end_(?:of_)?(?:think|thinking|thought)\|>|<\|?(?:think|thought)_end\|?>"
    r"|<channel\|>|<unused95>|\.\.\.done thinking\.|\[begin final response\]"
)
_START = re.compile(rf"{THOUGHT_START}|[<◁\[]{_OTHER_NAMES}[>▷\]]|<\|channel\|>analysis", re.IGNORECASE)
_END = re.compile(
    rf"{THOUGHT_END}|[<◁\[]/{_OTHER_NAMES}[>▷\]]|<\|channel\|>final<\|message\|>|assistantfinal|</details>",
    re.IGNORECASE,
)
#: A heading has no end marker. Neither has a block whose special tokens were skipped in decoding.
_HEADING = re.compile(r"[\s#*]*(?:thoughts?|thinking|(?:thinking|thought) process)\** ?[:\n]")


def remove_reasoning(text: str) -> tuple[str, bool]:
    """Return the text outside reasoning blocks, and whether a block was closed."""
    # Some chat templates open the block in the prompt, so only its end is in the answer.
    *blocks, rest = _END.split(text)
    if blocks and not rest.strip() and len(opened := _START.split(blocks[0])) > 1:
        rest = opened[0]  # the answer came first, and the reasoning after it
    return _START.split(rest)[0], bool(blocks)  # reasoning that was cut off is not an answer


def starts_with_reasoning_heading(text: str) -> bool:
    """Return whether lower-case text starts with reasoning whose end is not marked, as after "Thinking process:"."""
    return bool(_HEADING.match(text))
