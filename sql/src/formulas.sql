{% from "shared.sql" import scalar %}
-- Every public formula of loc_metrics.formulas.

{% for name, public in public_formulas.items() %}
{% call scalar("loc_" ~ name, headline(public)) %}
({{ parameters_of(public) | join(", ") }}) AS CASE
    {% for parameter in parameters_of(public) %}
    {% set argument = parameter.split()[0] %}
    WHEN NOT ({{ allowed(argument) }}) THEN error('{{ requirement(argument) }}, not ' || {{ argument }} || '.')
    {% endfor %}
    ELSE {{ formula(public) }}
END
{% endcall %}
{% endfor %}

{% call scalar("loc_wilson", "Wilson's score interval for a proportion, as a struct of lower and upper. Null if n is 0.") %}
(successes, n, z := 1.959964) AS CASE
    WHEN NOT (successes >= 0 AND successes <= n AND z > 0 AND isfinite(n::DOUBLE + z))
        THEN error('loc_wilson needs 0 <= successes <= n and z > 0, not ' || concat_ws(', ', successes, n, z) || '.')
    WHEN n > 0 AND successes + z IS NOT NULL THEN {
        'lower': loc__clipped({{ formula("wilson_bound", z="-z") }}),
        'upper': loc__clipped({{ formula("wilson_bound") }})
    }
END
{% endcall %}
