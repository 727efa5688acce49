"""From labelled data and corrections to a model. The daemon imports none of it."""
