"""One function for each command. Each returns the result that `--format json` prints, and raises
SdkVerifyError where the command exits 2."""
