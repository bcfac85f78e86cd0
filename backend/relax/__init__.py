"""Relax functions: the stages that lower them, and the machine that runs them."""
