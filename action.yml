name: gpudoctor
description: Checks a CUDA environment against the GPUs and drivers that a project must support
branding:
  icon: activity
  color: green

inputs:
  python:
    description: The interpreter or environment to look at. By default, the one that `python` would be.
    default: ""
  config:
    description: The project's settings. By default, the nearest gpudoctor.toml or pyproject.toml.
    default: ""
  strict:
    description: "`true` fails on warnings too, and `false` does not. By default, the project's settings decide."
    default: ""
  args:
    description: More arguments for `gpudoctor check`. Quotes group words, and nothing is expanded.
    default: ""
  report:
    description: A file to write the report to as well. Its extension (.sarif, .xml, .json or .md) sets the format.
    default: ""
  working-directory:
    description: Where to run, and to look for the project's settings.
    default: "."

runs:
  using: composite
  steps:
    - name: Install gpudoctor
      id: install
      shell: bash
      run: |
        if ! command -v cargo >/dev/null; then
          echo "::error::gpudoctor is built from source here. Install Rust 1.89 or later in an earlier step."
          exit 2
        fi
        # From its own folder, so that the project's rust-toolchain.toml does not choose the compiler.
        cd "$GITHUB_ACTION_PATH"
        cargo install --quiet --locked --path . --root "$RUNNER_TEMP/gpudoctor"
        echo "$RUNNER_TEMP/gpudoctor/bin" >>"$GITHUB_PATH"

    - name: Check the environment
      id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs travel in variables: interpolated into the script, they could run as code.
      env:
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_REPORT: ${{ inputs.report }}
      run: |
        options=()
        if [[ -n $INPUT_PYTHON ]]; then options+=("--python=$INPUT_PYTHON"); fi
        if [[ -n $INPUT_CONFIG ]]; then options+=("--config=$INPUT_CONFIG"); fi
        case $INPUT_STRICT in
          true) options+=(--strict) ;;
          false) options+=(--no-strict) ;;
          "") ;;
          *) echo "::error::The input 'strict' must be true or false."; exit 2 ;;
        esac
        # xargs honours quotes, and expands nothing.
        words=$(xargs -r printf '%s\n' <<<"$INPUT_ARGS") || exit 2
        if [[ -n $words ]]; then mapfile -t -O "${#options[@]}" options <<<"$words"; fi

        if [[ -n $INPUT_REPORT ]]; then
          gpudoctor check "--output=$INPUT_REPORT" "${options[@]}" >/dev/null || [[ $? == 1 ]] || exit 2
        fi
        gpudoctor check --format=github "${options[@]}"
