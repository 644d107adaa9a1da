"""The search behind `auto()`: a penalised model that chooses its own knots, pairs and strengths.

Every term is a table of values at some knots or levels. Its prior is a sum of waves with
independent normal sizes, whose variances are estimated by the marginal likelihood. In each round,
`strengths` fits those variances, and `screening` looks in the residuals for what to add.
"""
