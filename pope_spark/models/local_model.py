"""Ask a Hugging Face vision-language model that runs in this process."""

import difflib
import json
import threading
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pope_spark.errors import InputError
from pope_spark.external_errors import cause_of
from pope_spark.images.decoding import decode_image, read_image_bytes
from pope_spark.models.device import task_device
from pope_spark.models.image_features import reuse_image_features
from pope_spark.models.memory import disable_onednn_cache, free_objects_at_exit
from pope_spark.models.request_types import (
    TOP_LOGPROBS,
    GenerationConfig,
    ImageRequest,
    Reply,
    failed_replies,
    make_reply,
    sha256_of,
)
from pope_spark.models.revision import hub_revision
from pope_spark.questions.completions import Completion, yes_probability

#: The files of a local folder that make up its revision. People also keep results and logs there.
MODEL_FILES = ("*.safetensors", "*.bin", "*config*.json", "chat_template*", "tokenizer*")
SERVER_ADVICE = "\nFor a model behind a server, give --base-url."
#: Sail's tasks are threads that share one model, which remembers one image and already uses every core.
_model_lock = threading.Lock()


@dataclass(frozen=True)
class LocalModel:
    """A `ModelClient` that asks one question at a time. It samples if its configuration has a seed."""

    config: GenerationConfig
    revision: str

    def __call__(self, requests: Iterable[ImageRequest]) -> Iterator[Reply]:
        config = self.config
        for request in requests:
            try:
                content = read_image_bytes(request.path)
                image = decode_image(request.path, content)
            except (InputError, OSError) as error:
                yield from failed_replies(request, error)
                continue
            if config.max_side:
                image.thumbnail((config.max_side, config.max_side))
            with _model_lock:
                processor = _load_processor(config.model, self.revision, json.dumps(config.processor_param or {}))
                model = _load_model(config.model, self.revision).to(task_device())
                completions = [self._ask(processor, model, request.image, image, each) for each in request.questions]
            for question, completion in zip(request.questions, completions, strict=True):
                yield make_reply(request.image, sha256_of(content), question, completion)

    def _ask(self, processor: Any, model: Any, image_id: str, image: Any, question: str) -> Completion:
        inputs = self._inputs(processor, image, question).to(model.device, model.dtype)
        outputs = self._generate(model, inputs, self.config.seed_for(image_id, question))
        start = 0 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        text = processor.decode(outputs.sequences[0, start:], skip_special_tokens=True).strip()
        top = outputs.logits[0][0].float().log_softmax(-1).topk(TOP_LOGPROBS)
        tokens = zip((processor.decode([token]) for token in top.indices.tolist()), top.values.tolist(), strict=True)
        end_tokens = model.generation_config.eos_token_id
        has_ended = outputs.sequences[0, -1].item() in (end_tokens if isinstance(end_tokens, list) else [end_tokens])
        cut_off = len(outputs.logits) >= self.config.max_tokens and not has_ended
        return Completion.of_text(text, yes_probability(tokens), cut_off, self.revision)

    def _generate(self, model: Any, inputs: Any, seed: int) -> Any:
        import torch

        given = self.config.request_param or {}
        _refuse_unknown("--request-param", given, vars(model.generation_config), "generation_config.json")
        settings = {name: value for name, value in given.items() if value is not None}
        if self.config.seed is None:
            settings.pop("temperature", None)  # transformers refuses 0, by which servers mean greedy decoding
        settings |= {"max_new_tokens": self.config.max_tokens, "do_sample": self.config.seed is not None}
        settings |= {"return_dict_in_generate": True, "output_logits": True}
        # A notebook's own random numbers go on as if nothing had been drawn.
        with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
            torch.manual_seed(seed)
            try:
                return model.generate(**inputs, **settings)
            except (TypeError, ValueError) as error:
                if not given:
                    raise
                raise InputError(f"The model refuses this --request-param: {cause_of(error)}") from error

    def _inputs(self, processor: Any, image: Any, question: str) -> Any:
        content = [{"type": "image", "image": image}, {"type": "text", "text": self.config.text_for(question)}]
        try:
            return processor.apply_chat_template(
                [{"role": "user", "content": content}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            )
        except Exception as error:  # processors check their settings only now, with exceptions of many classes
            if not self.config.processor_param:
                raise
            raise InputError(f"The model's processor fails with this --processor-param: {cause_of(error)}") from error


@lru_cache(maxsize=1)
def _load_processor(name: str, revision: str, params_json: str) -> Any:
    from transformers import AutoProcessor

    free_objects_at_exit()
    params = json.loads(params_json)
    source = {"revision": hub_revision(revision), "trust_remote_code": False}
    try:
        processor = AutoProcessor.from_pretrained(name, **source)
    except (OSError, ValueError) as error:
        raise _load_error(name, error) from error
    if not getattr(processor, "chat_template", None):
        raise InputError(
            f"--model {name!r} has no chat template, so `ask` cannot word a question for it. Choose the model's "
            "instruction-tuned version, or put a chat_template.jinja into a copy of its folder."
        )
    if not params:
        return processor
    _refuse_unknown("--processor-param", params, _settings_of(processor), "preprocessor_config.json")
    try:
        return AutoProcessor.from_pretrained(name, **source, **params)
    except (TypeError, ValueError) as error:
        raise InputError(f"The model's processor refuses this --processor-param: {cause_of(error)}") from error


def _settings_of(processor: Any) -> set[str]:
    image_processor = getattr(processor, "image_processor", processor)
    declared = getattr(getattr(image_processor, "valid_kwargs", None), "__annotations__", {})
    return {*vars(processor), *vars(image_processor), *declared}


def _refuse_unknown(flag: str, names: Iterable[str], known: Collection[str], file: str) -> None:
    """Raise an error for a setting that transformers would silently ignore."""
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, sorted(known), n=1)
            hint = f"Did you mean {close[0]}?" if close else f"It takes those that can stand in {file}."
            raise InputError(f"{flag} {name!r} is not a setting of a local model. {hint}")


@lru_cache(maxsize=1)
def _load_model(name: str, revision: str) -> Any:
    import torch
    from transformers import AutoModelForImageTextToText

    disable_onednn_cache()
    # A CPU is slow at the half-precision types that most models are stored in.
    dtype = torch.float32 if task_device().type == "cpu" else "auto"
    try:
        model = AutoModelForImageTextToText.from_pretrained(
            name, dtype=dtype, revision=hub_revision(revision), trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise _load_error(name, error) from error
    reuse_image_features(model)
    return model


def _load_error(name: str, error: Exception) -> InputError:
    return InputError(f"--model {name!r} cannot be loaded: {cause_of(error)}{SERVER_ADVICE}")
