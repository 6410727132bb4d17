"""A sector is a site's cells that point the same way, with at most one on each carrier."""

import numpy as np
import pandas as pd

_SAME_SECTOR_DEG = 55.0


def sectors_by_name(site: pd.Series, sector: pd.Series) -> pd.Series:
    """Sectors called 1, 2, 3, or by any name that several sites use, take their site's name too."""
    shared = site.groupby(sector).transform("nunique").gt(1) | sector.str.len().lt(3)
    return sector.where(~shared, site + "-" + sector)


def sectors_by_azimuth(site: pd.Series, carrier: pd.Series, azimuth_deg: pd.Series) -> pd.Series:
    """The carrier with the most cells on a site lays out its sectors, clockwise from north."""
    cells = pd.DataFrame({"site": site, "carrier": carrier, "azimuth_deg": azimuth_deg % 360})
    rank = -cells.groupby(["site", "carrier"])["site"].transform("size")
    ordered = cells.assign(rank=rank).sort_values(["rank", "carrier", "azimuth_deg"], kind="stable")
    sectors: dict[str, list[tuple[float, set[str]]]] = {}
    names = {}
    for place, own_site, own_carrier, own_deg, _ in ordered.itertuples():
        known = sectors.setdefault(own_site, [])
        apart_deg = [
            np.inf if own_carrier in carriers else np.nan_to_num(abs((own_deg - first_deg + 180) % 360 - 180))
            for first_deg, carriers in known
        ]
        if min(apart_deg, default=np.inf) > _SAME_SECTOR_DEG:
            known.append((own_deg, set()))
            apart_deg.append(0.0)
        number = int(np.argmin(apart_deg))
        known[number][1].add(own_carrier)
        names[place] = f"{own_site}-{number + 1}"
    return pd.Series(names, dtype="str").reindex(site.index)
