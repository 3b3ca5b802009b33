"""Regulatory networks from steady states, time courses, knock-outs and priors."""
