"""Support for the `test` verifier's `protect_tests` param."""
