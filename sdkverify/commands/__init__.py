"""One function for each command, in the module of its name, and what they share. Each returns the
result that `--format json` prints, and raises SdkVerifyError where the command exits 2."""
