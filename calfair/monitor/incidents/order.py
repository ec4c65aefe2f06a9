"""Order a run's incidents, so that a group's are told together and the largest comes first."""

from collections import defaultdict

from calfair.report.ranking import is_waived
from calfair.results.incidents import Incident

_KINDS = ("performance", "drift", "breach", "model")


def in_order(
    incidents: list[Incident], leads: dict[tuple[str | None, str], float]
) -> list[Incident]:
    """Open ones first, then those that nobody has waived, then by leads touched.

    After the headline's group, those with a page come first. `leads` is by view and group. A
    group's incidents follow the one that ranks first.
    """
    everyone = sum(count for (view, _), count in leads.items() if view is None)

    def rank(each: Incident) -> tuple:
        own = sum(leads.get((each.view, group), 0) for group in each.groups)
        touched = everyone if each.group is None else own
        return (
            _needs_nobody(each),
            -touched,
            each.severity != "page",
            _KINDS.index(each.kind),
            each.opened_at,
            each.key,
        )

    stories: dict[tuple, list[Incident]] = defaultdict(list)
    for each in sorted(incidents, key=lambda each: (each.state != "open", rank(each))):
        stories[each.state, each.view, each.group].append(each)
    told = list(stories.values())
    told[1:] = sorted(told[1:], key=lambda story: not any(map(_is_paging, story)))
    return [each for story in told for each in story]


def _needs_nobody(incident: Incident) -> bool:
    return is_waived(incident) or incident.state != "open"


def _is_paging(incident: Incident) -> bool:
    return incident.severity == "page" and not _needs_nobody(incident)
