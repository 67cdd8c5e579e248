"""A large language model behind an OpenAI-compatible endpoint: its client, and its prompts."""
