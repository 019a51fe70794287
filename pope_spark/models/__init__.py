"""Running models. Only this imports torch, transformers or an HTTP client, and only when it needs them."""
