"""The journals of model calls and effects, which keep a job from repeating either."""
