"""Lays out a command's --help: its options grouped by job, and then its examples."""

import click

# The jobs in the order in which they are shown, each with its options in that order too.
JOBS = {
    "What the release holds": "--from --add --rules --archs",
    "Smaller GPU code": "--shrink --assume-zstd --gemm",
    "Where to write": "--out --in-place",
    "The archives": "--archive --split --flat --level --no-links --meta --no-sidecars",
    "Their names": "--name --what --arch-tag --version --version-file --variant",
    "What users already have": "--with --external",
    "Checking": "--require --max-per-arch --max-growth --fail-on-new --fail-on-change "
    "--strict --deep --run --runner --no-verify",
    "The report": "--why --list --format --output --help",
}

EXAMPLES = {
    "verify": ["verify rocm.tar.gz --archs gfx1151", "verify dist --rules release.toml --strict"],
    "bundles": ["bundles dist --require zstd", "bundles build/app --list"],
    "dlls": ["dlls build/app", "dlls build/app --external amdhip64_7.dll"],
    "libs": ["libs build/app", 'libs build/app --external "libcuda.so*"'],
    "inspect": ["inspect app.whl", "inspect rocm.tar.gz --format html --output report.html"],
    "deploy": [
        "deploy build/app --from rocm.tar.gz",
        "deploy build/app --from rocm.tar.gz --archs gfx1151 --out bundled",
    ],
    "trim": ["trim rocm --rules runtime", "trim rocm --archs gfx1151 --shrink --out small"],
    "pack": [
        'pack build/app --from rocm.tar.gz --shrink --split family --name "app-{archs}.zip"',
        "pack wheelhouse/*.whl --archive wheel --shrink --assume-zstd --no-sidecars",
    ],
    "diff": ["diff old.tar.gz new.tar.gz", "diff old.zip new.zip --max-growth 5% --fail-on-new"],
    "init": ["init rocm.tar.gz --output release.toml"],
    "explain": ["explain dll-missing", "explain runtime --output rules.toml"],
}


class GroupedCommand(click.Command):
    """A command whose help follows JOBS and ends with its EXAMPLES."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write a section for each job that the command has options for."""
        options = {flag: option for option in self.get_params(ctx) for flag in option.opts}
        for job, flags in JOBS.items():
            records = (
                options[flag].get_help_record(ctx) for flag in flags.split() if flag in options
            )
            if rows := list(filter(None, records)):
                with formatter.section(job):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the examples, unwrapped so that they can be copied."""
        with formatter.section("Examples"):
            for example in EXAMPLES[str(self.name)]:
                formatter.write(f"  sdkverify {example}\n")
