name: sdkverify
description: Verify, deploy, trim, pack and size-diff ROCm/HIP releases for Windows and Linux.

inputs:
  command:
    description: What follows `sdkverify`, such as `pack prefix --rules hip-ep`.
    default: verify
  baseline:
    description: A directory, archive, manifest or release folder to diff with, in the step summary.
    default: ""
  compare:
    description: The new side of that diff. By default what the command wrote, else its source.
    default: ""
  diff-options:
    description: Options for that diff, such as `--max-growth 5% --fail-on-new`.
    default: ""
  python-version:
    description: The Python that runs sdkverify.
    default: "3.12"

outputs:
  path:
    description: The path of the first archive that `pack` wrote.
    value: ${{ steps.run.outputs.path }}
  name:
    description: Its file name.
    value: ${{ steps.run.outputs.name }}
  sha256:
    description: Its SHA-256.
    value: ${{ steps.run.outputs.sha256 }}
  size:
    description: Its size in bytes.
    value: ${{ steps.run.outputs.size }}
  paths:
    description: Every archive's path, one a line.
    value: ${{ steps.run.outputs.paths || steps.run.outputs.path }}
  archives:
    description: If there are several archives, the path, name, sha256 and size of each, as JSON.
    value: ${{ steps.run.outputs.archives }}
  version:
    description: The version in the first archive's manifest.
    value: ${{ steps.run.outputs.version }}
  files:
    description: The path of every archive, checksum and manifest that was written, one a line.
    value: ${{ steps.run.outputs.files }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Install sdkverify
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        . "$GITHUB_ACTION_PATH/.github/python.sh" -m pip install --quiet --upgrade --target "$RUNNER_TEMP/sdkverify" "$GITHUB_ACTION_PATH"

    - id: run
      name: Run sdkverify
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PYTHONPATH: ${{ runner.temp }}/sdkverify
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_COMPARE: ${{ inputs.compare }}
        INPUT_DIFF_OPTIONS: ${{ inputs.diff-options }}
      run: |
        . "$GITHUB_ACTION_PATH/.github/python.sh" "$GITHUB_ACTION_PATH/.github/action.py"
