"""The `fmn` command. Each subcommand imports its libraries lazily, so that `--help` is fast."""


def main() -> None:
    """Parse the command line, and run the subcommand that it names."""
    from fmn.cli import (
        check,
        demo,
        evaluate,
        experiment,
        explain,
        export,
        releases,
        rules,
        run,
        scopes,
        serve,
        settings,
        simulate,
        stock,
        suggest,
        trends,
    )
    from fmn.cli.options import Version, build_app, run_app

    app = build_app(
        run=run.run_stages,
        check=check.check_logs,
        suggest=suggest.print_suggestions,
        stock=stock.apply_stock_file,
        batch=export.suggest_batch,
        export=export.export_suggestions,
        scopes=scopes.print_scopes,
        serve=serve.serve_suggestions,
        evaluate=evaluate.evaluate_active_release,
        releases=releases.manage_releases,
        settings=settings.manage_settings,
        rules=rules.check_rules,
        trends=trends.print_trends,
        explain=explain.explain_suggestions,
        experiment=experiment.report_experiment,
        simulate=simulate.simulate_log,
        demo=demo.run_demo,
    )

    @app.callback()
    def handle_global_options(_: Version = False) -> None:
        """Suggestions learned from search logs."""

    run_app(app)
