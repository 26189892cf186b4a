"""Rigid things that recur in a dataset, and a first guess at the next frame made by moving them.

A convolution must learn a shape anew at every offset. A glimpse centred on the thing takes the
offset away, so the same training teaches far more. Data with no such things skips this stage.
"""
