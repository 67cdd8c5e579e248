"""The second stage: candidate summaries, by beam search or by sampling."""
