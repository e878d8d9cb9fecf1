"""The built-in verifiers. To add one, put a module with a `Verifier` subclass in this folder.

Every module here is imported when a verifier is first needed. The subpackages hold only
supporting code.
"""
