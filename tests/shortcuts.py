"""Work that takes longer than the tiny runs of the tests do, and that is not done again and again.

Commands started by `support.run`, and exports in a server or the C++ loader, take no shortcut.
"""

_graphs = {}


def forget_traces():
    _graphs.clear()


def take():
    import tensorflow as tf
    from tensorflow.python.util import tf_stack

    from tfsumm.decoding import summarizer
    from tfsumm.training.progress import board

    tf.debugging.disable_traceback_filtering()
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    # Each traced op records the stack that made it, which under pytest is a sixth of tracing.
    any_stack = tf_stack.extract_stack()
    tf_stack.extract_stack = lambda *_, **__: any_stack

    draw, drawn = board._heat_map, []

    def draw_once(*arguments):
        drawn[:] = drawn or [draw(*arguments)]
        return drawn[0]

    trace = summarizer.SummaryGraph

    def trace_each_model_once(trained, *for_a_pool):
        if for_a_pool:
            return trace(trained, *for_a_pool)
        key = (
            trained.model_config,
            trained.decode,
            *(w.tobytes() for _, w in sorted(trained.weights.items())),
        )
        return _graphs.get(key) or _graphs.setdefault(key, trace(trained))

    board._heat_map, summarizer.SummaryGraph = draw_once, trace_each_model_once
