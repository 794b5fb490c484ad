# Generated from the settings by `python -m docs.scripts.stub`.
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from distributed import Client
from pandas import DataFrame

from kompute_dask.api.functions import Location

__version__: str

from kompute_dask.api.finished_run import FinishedRun as FinishedRun
from kompute_dask.api.functions import export as export
from kompute_dask.api.functions import open_run as open_run
from kompute_dask.api.functions import write_report as write_report
from kompute_dask.errors import InputError as InputError
from kompute_dask.errors import RunError as RunError
from kompute_dask.report.plots.windows import plot_soft_window as plot_soft_window
from kompute_dask.stats.soft_window.search import SoftWindow as SoftWindow
from kompute_dask.stats.soft_window.search import soft_window as soft_window
from kompute_dask.stats.soft_window.weights import window_weights as window_weights

def analyse(observations: Any, *, min_mice: int = 4, alpha: float = 0.0001, analyses: Literal['standard', 'windowed', 'calibrated'] |
    Sequence[Literal['standard', 'windowed', 'calibrated']] = ('standard', 'windowed', 'calibrated'), mp_terms: Location | Sequence[Location] = (), calls:
    Literal['calibrated', 'impc'] | None = None, release_name: str | None = None, previous: Location | None = None, separator: str | None = None, decimal:
    Literal['point', 'comma'] | None = None, encoding: str = 'utf-8', sheet: str | None = None, missing_values: str | Sequence[str] = (), date_order:
    Literal['dmy', 'mdy', 'ymd'] | None = None, time_zone: str | None = None, column: str | Sequence[str] | Mapping[str, str | None] = (), measurements: str |
    Sequence[str] = (), covariates: str | Sequence[str] = (), by: str | Sequence[str] = (), read_plan: str | None = None, fill_down: str | Sequence[str] = (),
    real_values: str | Sequence[str] = (), control_genotype: str | Sequence[str] = (), bad_rows: Literal['stop', 'set-aside'] = 'stop', method_map: Location |
    None = None, exception_list: Location | None = None, centre: str | Sequence[str] = (), procedure: str | Sequence[str] = (), parameter: str | Sequence[str] =
    (), gene: str | Sequence[str] = (), out: Location | None = None, overwrite: bool = False, dry_run: bool = False, progress: Literal['auto', 'bar', 'plain',
    'json', 'none'] = 'none', workers: int | None = None, max_workers: int | None = None, memory_limit: int | str | None = None, scheduler: str | None = None,
    worker_timeout: float = 600, tls_ca_file: str | None = None, tls_cert: str | None = None, tls_key: str | None = None, client: Client | None = None) -> DataFrame:
    """Test every line against its controls, and list the calls.

    Returns `results`.

    Parameters
    ----------
    observations : A row per mouse or per value, with at least a genotype and a measurement.
    min_mice : Fewest mutants, and controls, with which a line is tested (at least 2). The IMPC's mixed models ask for as many of one sex.
    alpha : A p-value below this is a call.
    analyses : The analyses to make: standard, windowed, calibrated.
    mp_terms : Mammalian Phenotype terms for the calls: the folder of `fetch --knowledge`, mp_chooser JSON or a table of parameters and terms; mp.obo adds their names.
    calls : Whose rule makes the calls. Default: calibrated, or impc if --analyses leaves that out.
    release_name : A name for this release, kept in the manifest.
    previous : An earlier run. Lines whose mice have not changed keep its controls and results.
    separator : Character between the fields of a text file, or 'tab'. Default: from the file.
    decimal : Decimal mark; the other mark then separates thousands. Default: from the file.
    encoding : Encoding of text files, such as cp1252 or utf-16.
    sheet : Sheets to read from a workbook. Default: all that hold the data.
    missing_values : Further spellings of a missing measurement, such as ND or -999.
    date_order : Order of day, month and year in dates like 01/02/2024. Default: from the file.
    time_zone : Take the day of a timestamp in this zone, such as Europe/London. Default: as written.
    column : A column's role, as in weight=BW or genotype=Flox+Cre. ROLE= leaves a role unfilled.
    measurements : Columns to analyse in a table with one row per mouse. Default: from the file.
    covariates : Columns to adjust for, numeric or categorical, such as age, diet or operator.
    by : Columns whose values are analysed apart, such as a diet or a maze's zone.
    read_plan : A TOML file with the roles of some columns, as --dry-run prints it.
    fill_down : Columns in which a blank cell means the same as the cell above.
    real_values : Numbers that look like codes for a missing value, but were measured.
    control_genotype : Genotype of the controls, where it is not a plain one such as WT or +/+.
    bad_rows : Stop at rows with a cell that cannot be read, or list them and go on.
    method_map : The IMPC's MethodMap.conf. Default: reference ranges for hearing thresholds only.
    exception_list : The IMPC's ExceptionMap.list: parameters and procedures to leave out.
    centre : Use only these phenotyping centres.
    procedure : Use only these procedures: ids (IMPC_DXA_001), groups (IMPC_DXA) or names.
    parameter : Use only these parameters: ids or names.
    gene : Use only the mutants of these genes (symbols or MGI ids), with all the controls.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def compare(first: Location | FinishedRun, second: Location | FinishedRun, *, separator: str | None = None, decimal: Literal['point', 'comma'] | None = None,
    encoding: str = 'utf-8', sheet: str | None = None, missing_values: str | Sequence[str] = ()) -> DataFrame:
    """The calls of two runs, or of a run and the IMPC's published results, each kept, gained or lost.

    Parameters
    ----------
    separator : Character between the fields of a text file, or 'tab'. Default: from the file.
    decimal : Decimal mark; the other mark then separates thousands. Default: from the file.
    encoding : Encoding of text files, such as cp1252 or utf-16.
    sheet : Sheets to read from a workbook. Default: all that hold the data.
    missing_values : Further spellings of a missing measurement, such as ND or -999.
    """

def correlate(observations: Any, *, min_controls: int = 20, min_overlap: int = 20, complete_cases: bool = False, duplicates: Literal['average', 'first'] =
    'average', combat_columns: Literal['phenotyping_center', 'sex', 'strain_accession_id', 'strain_name', 'pipeline_stable_id', 'metadata_group'] |
    Literal['none'] | Sequence[Literal['phenotyping_center', 'sex', 'strain_accession_id', 'strain_name', 'pipeline_stable_id', 'metadata_group'] |
    Literal['none']] = ('phenotyping_center',), pvca_columns: Literal['phenotyping_center', 'sex', 'strain_accession_id', 'strain_name', 'pipeline_stable_id',
    'metadata_group'] | Sequence[Literal['phenotyping_center', 'sex', 'strain_accession_id', 'strain_name', 'pipeline_stable_id', 'metadata_group']] = ('sex',
    'phenotyping_center'), separator: str | None = None, decimal: Literal['point', 'comma'] | None = None, encoding: str = 'utf-8', sheet: str | None = None,
    missing_values: str | Sequence[str] = (), date_order: Literal['dmy', 'mdy', 'ymd'] | None = None, time_zone: str | None = None, column: str | Sequence[str]
    | Mapping[str, str | None] = (), measurements: str | Sequence[str] = (), covariates: str | Sequence[str] = (), by: str | Sequence[str] = (), read_plan: str
    | None = None, fill_down: str | Sequence[str] = (), real_values: str | Sequence[str] = (), control_genotype: str | Sequence[str] = (), bad_rows:
    Literal['stop', 'set-aside'] = 'stop', method_map: Location | None = None, exception_list: Location | None = None, centre: str | Sequence[str] = (),
    procedure: str | Sequence[str] = (), parameter: str | Sequence[str] = (), gene: str | Sequence[str] = (), out: Location | None = None, overwrite: bool =
    False, dry_run: bool = False, progress: Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none', workers: int | None = None, max_workers: int | None =
    None, memory_limit: int | str | None = None, scheduler: str | None = None, worker_timeout: float = 600, tls_ca_file: str | None = None, tls_cert: str | None
    = None, tls_key: str | None = None, client: Client | None = None) -> DataFrame:
    """Correlate the phenotypes of the control mice.

    They need no dates and no mutants.

    Returns `correlation.csv`.

    Parameters
    ----------
    observations : A row per mouse or per value, with at least a genotype and a measurement.
    min_controls : Leave out phenotypes with fewer control mice.
    min_overlap : Two phenotypes that share fewer control mice count as uncorrelated.
    complete_cases : Use only the mice that have every phenotype.
    duplicates : What to use when a mouse has several values of a phenotype.
    combat_columns : Columns whose combinations ComBat removes, or none.
    pvca_columns : Columns whose share of variance PVCA weighs.
    separator : Character between the fields of a text file, or 'tab'. Default: from the file.
    decimal : Decimal mark; the other mark then separates thousands. Default: from the file.
    encoding : Encoding of text files, such as cp1252 or utf-16.
    sheet : Sheets to read from a workbook. Default: all that hold the data.
    missing_values : Further spellings of a missing measurement, such as ND or -999.
    date_order : Order of day, month and year in dates like 01/02/2024. Default: from the file.
    time_zone : Take the day of a timestamp in this zone, such as Europe/London. Default: as written.
    column : A column's role, as in weight=BW or genotype=Flox+Cre. ROLE= leaves a role unfilled.
    measurements : Columns to analyse in a table with one row per mouse. Default: from the file.
    covariates : Columns to adjust for, numeric or categorical, such as age, diet or operator.
    by : Columns whose values are analysed apart, such as a diet or a maze's zone.
    read_plan : A TOML file with the roles of some columns, as --dry-run prints it.
    fill_down : Columns in which a blank cell means the same as the cell above.
    real_values : Numbers that look like codes for a missing value, but were measured.
    control_genotype : Genotype of the controls, where it is not a plain one such as WT or +/+.
    bad_rows : Stop at rows with a cell that cannot be read, or list them and go on.
    method_map : The IMPC's MethodMap.conf. Default: reference ranges for hearing thresholds only.
    exception_list : The IMPC's ExceptionMap.list: parameters and procedures to leave out.
    centre : Use only these phenotyping centres.
    procedure : Use only these procedures: ids (IMPC_DXA_001), groups (IMPC_DXA) or names.
    parameter : Use only these parameters: ids or names.
    gene : Use only the mutants of these genes (symbols or MGI ids), with all the controls.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def diseases(calls: Any, *, knowledge: Location | Sequence[Location] = (), mp_terms: Location | Sequence[Location] = (), top_diseases: int = 10, separator: str
    | None = None, decimal: Literal['point', 'comma'] | None = None, encoding: str = 'utf-8', sheet: str | None = None, missing_values: str | Sequence[str] =
    (), out: Location | None = None, overwrite: bool = False, dry_run: bool = False, progress: Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none',
    workers: int | None = None, max_workers: int | None = None, memory_limit: int | str | None = None, scheduler: str | None = None, worker_timeout: float =
    600, tls_ca_file: str | None = None, tls_cert: str | None = None, tls_key: str | None = None, client: Client | None = None) -> DataFrame:
    """Score every line against every human disease, by PhenoDigm.

    CALLS is the --out of `analyse` or `run`, or a table of genes and MP terms such as the IMPC's genotype-phenotype assertions.

    Returns `disease_models`.

    Parameters
    ----------
    knowledge : Files or folders of ontologies, diseases and orthologues, as `fetch --knowledge` downloads them, and a table of term similarities if you have one.
    mp_terms : The parameter-to-MP map for a run's calls. Default: the run's own, else the one among --knowledge.
    top_diseases : How many of its best diseases to keep for a model, beside the known ones of its gene.
    separator : Character between the fields of a text file, or 'tab'. Default: from the file.
    decimal : Decimal mark; the other mark then separates thousands. Default: from the file.
    encoding : Encoding of text files, such as cp1252 or utf-16.
    sheet : Sheets to read from a workbook. Default: all that hold the data.
    missing_values : Further spellings of a missing measurement, such as ND or -999.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def evaluate(scores: Any = (), *, by_zygosity: bool = False, genes_in: Literal['rows', 'columns'] | None = None, correlation: DataFrame | Location | None =
    None, ridge: float = 0.01, svd_rank: int = 6, alpha: float = 0.0001, methods: Literal['learned', 'kompute', 'svd', 'mean'] | Sequence[Literal['learned',
    'kompute', 'svd', 'mean']] = (), designs: Literal['random', 'procedures', 'file', 'simulation'] | Sequence[Literal['random', 'procedures', 'file',
    'simulation']] = (), mask: DataFrame | Location | None = None, masks: int = 5, hidden_share: float = 0.05, simulations: int = 10, simulated_genes: int =
    10000, simulated_shares: float | Sequence[float] = (0.2, 0.4, 0.6), seed: int = 0, separator: str | None = None, decimal: Literal['point', 'comma'] | None =
    None, encoding: str = 'utf-8', sheet: str | None = None, missing_values: str | Sequence[str] = (), centre: str | Sequence[str] = (), procedure: str |
    Sequence[str] = (), parameter: str | Sequence[str] = (), gene: str | Sequence[str] = (), out: Location | None = None, overwrite: bool = False, dry_run: bool
    = False, progress: Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none', workers: int | None = None, max_workers: int | None = None, memory_limit: int |
    str | None = None, scheduler: str | None = None, worker_timeout: float = 600, tls_ca_file: str | None = None, tls_cert: str | None = None, tls_key: str |
    None = None, client: Client | None = None) -> DataFrame:
    """Score each imputation method on hidden or simulated Z-scores.

    Z is as for `impute`; a simulation needs only --correlation.

    Returns `evaluation`.

    Parameters
    ----------
    by_zygosity : Keep a gene's zygosities apart instead of pooling them.
    genes_in : Where a Z matrix has its genes, if its names do not tell.
    correlation : The controls' correlation: a matrix file, or a folder written by correlate.
    ridge : What kompute adds to the correlation's diagonal.
    svd_rank : Rank of the svd method.
    alpha : A p-value below this is a call.
    methods : Methods to score; mean is each phenotype's mean. Default: all (kompute only if there is a correlation).
    designs : What to hide. Default: file with --mask, simulation without Z-scores, else random and procedures.
    mask : A table of the cells to hide: gene and phenotype.
    masks : Repeats of the random and procedures designs.
    hidden_share : Share of measured cells that a mask hides.
    simulations : Simulated matrices for each hidden share.
    simulated_genes : Genes in a simulated matrix.
    simulated_shares : Shares of a simulated matrix to hide.
    seed : Seed of all random draws.
    separator : Character between the fields of a text file, or 'tab'. Default: from the file.
    decimal : Decimal mark; the other mark then separates thousands. Default: from the file.
    encoding : Encoding of text files, such as cp1252 or utf-16.
    sheet : Sheets to read from a workbook. Default: all that hold the data.
    missing_values : Further spellings of a missing measurement, such as ND or -999.
    centre : Use only these phenotyping centres.
    procedure : Use only these procedures: ids (IMPC_DXA_001), groups (IMPC_DXA) or names.
    parameter : Use only these parameters: ids or names.
    gene : Use only the mutants of these genes (symbols or MGI ids), with all the controls.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def fetch(*, centre: str | Sequence[str] = (), procedure: str | Sequence[str] = (), parameter: str | Sequence[str] = (), gene: str | Sequence[str] = (),
    knowledge: bool = False, knowledge_url: str | None = None, solr_url: str = 'https://www.ebi.ac.uk/mi/impc/solr', page_size: int = 5000, solr_timeout: float
    = 30, out: Location | None = None, overwrite: bool = False, dry_run: bool = False, progress: Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none',
    workers: int | None = None, max_workers: int | None = None, memory_limit: int | str | None = None, scheduler: str | None = None, worker_timeout: float =
    600, tls_ca_file: str | None = None, tls_cert: str | None = None, tls_key: str | None = None, client: Client | None = None) -> DataFrame:
    """Download observations from the IMPC's Solr, or the files that `diseases` needs.

    Returns `observations`.

    Parameters
    ----------
    centre : Use only these phenotyping centres.
    procedure : Use only these procedures: ids (IMPC_DXA_001), groups (IMPC_DXA) or names.
    parameter : Use only these parameters: ids or names.
    gene : Use only the mutants of these genes (symbols or MGI ids), with all the controls.
    knowledge : Download the ontologies, diseases, orthologues and the parameter-to-MP map.
    knowledge_url : A web folder that holds the knowledge files, in place of their public addresses.
    solr_url : The Solr server with the experiment and pipeline cores.
    page_size : Rows to ask for in one request.
    solr_timeout : Seconds of silence after which a request is repeated.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def impute(scores: Any, *, by_zygosity: bool = False, genes_in: Literal['rows', 'columns'] | None = None, correlation: DataFrame | Location | None = None,
    ridge: float = 0.01, svd_rank: int = 6, alpha: float = 0.0001, method: Literal['learned', 'kompute', 'svd'] = 'learned', wide_csv: bool = False, separator:
    str | None = None, decimal: Literal['point', 'comma'] | None = None, encoding: str = 'utf-8', sheet: str | None = None, missing_values: str | Sequence[str]
    = (), centre: str | Sequence[str] = (), procedure: str | Sequence[str] = (), parameter: str | Sequence[str] = (), gene: str | Sequence[str] = (), out:
    Location | None = None, overwrite: bool = False, dry_run: bool = False, progress: Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none', workers: int |
    None = None, max_workers: int | None = None, memory_limit: int | str | None = None, scheduler: str | None = None, worker_timeout: float = 600, tls_ca_file:
    str | None = None, tls_cert: str | None = None, tls_key: str | None = None, client: Client | None = None) -> DataFrame:
    """Impute the Z-scores that were never measured.

    Z is a gene matrix, a table of line-level results, or the --out of `analyse`.

    Returns `imputed`.

    Parameters
    ----------
    by_zygosity : Keep a gene's zygosities apart instead of pooling them.
    genes_in : Where a Z matrix has its genes, if its names do not tell.
    correlation : The controls' correlation: a matrix file, or a folder written by correlate.
    ridge : What kompute adds to the correlation's diagonal.
    svd_rank : Rank of the svd method.
    alpha : A p-value below this is a call.
    method : How to impute.
    wide_csv : Also write imputed_z.csv, with one row per gene.
    separator : Character between the fields of a text file, or 'tab'. Default: from the file.
    decimal : Decimal mark; the other mark then separates thousands. Default: from the file.
    encoding : Encoding of text files, such as cp1252 or utf-16.
    sheet : Sheets to read from a workbook. Default: all that hold the data.
    missing_values : Further spellings of a missing measurement, such as ND or -999.
    centre : Use only these phenotyping centres.
    procedure : Use only these procedures: ids (IMPC_DXA_001), groups (IMPC_DXA) or names.
    parameter : Use only these parameters: ids or names.
    gene : Use only the mutants of these genes (symbols or MGI ids), with all the controls.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def pool(run: Any, *, out: Location | None = None, overwrite: bool = False, dry_run: bool = False, progress: Literal['auto', 'bar', 'plain', 'json', 'none'] =
    'none', workers: int | None = None, max_workers: int | None = None, memory_limit: int | str | None = None, scheduler: str | None = None, worker_timeout:
    float = 600, tls_ca_file: str | None = None, tls_cert: str | None = None, tls_key: str | None = None, client: Client | None = None) -> DataFrame:
    """Pool each gene's lines over colonies and centres.

    RUN is the --out of `analyse` or `run`. Without --out, the table is written into RUN.

    Returns `genes`.

    Parameters
    ----------
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def publish(run: Any, *, knowledge: Location | Sequence[Location] = (), out: Location | None = None, overwrite: bool = False, dry_run: bool = False, progress:
    Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none', workers: int | None = None, max_workers: int | None = None, memory_limit: int | str | None = None,
    scheduler: str | None = None, worker_timeout: float = 600, tls_ca_file: str | None = None, tls_cert: str | None = None, tls_key: str | None = None, client:
    Client | None = None) -> tuple[DataFrame, ...]:
    """Write a run as the IMPC's release files.

    RUN is the --out of `analyse` or `run`, whose --calls it follows. Without --out, the files are written into RUN. Nothing is sent anywhere else.

    Returns `statistical_results` and `genotype_phenotype`.

    Parameters
    ----------
    knowledge : Files or folders of ontologies, diseases and orthologues, as `fetch --knowledge` downloads them, and a table of term similarities if you have one.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def replicate(observations: Any, *, strongest: int | None = None, test: str | Callable[..., Any] | Sequence[Any] | Mapping[str, str | Callable[..., Any]] = (),
    window: str | Callable[..., Any] | Sequence[Any] | Mapping[str, str | Callable[..., Any]] = (), min_mice: int = 4, alpha: float = 0.0001, analyses:
    Literal['standard', 'windowed', 'calibrated'] | Sequence[Literal['standard', 'windowed', 'calibrated']] = ('standard', 'windowed', 'calibrated'), separator:
    str | None = None, decimal: Literal['point', 'comma'] | None = None, encoding: str = 'utf-8', sheet: str | None = None, missing_values: str | Sequence[str]
    = (), date_order: Literal['dmy', 'mdy', 'ymd'] | None = None, time_zone: str | None = None, column: str | Sequence[str] | Mapping[str, str | None] = (),
    measurements: str | Sequence[str] = (), covariates: str | Sequence[str] = (), by: str | Sequence[str] = (), read_plan: str | None = None, fill_down: str |
    Sequence[str] = (), real_values: str | Sequence[str] = (), control_genotype: str | Sequence[str] = (), bad_rows: Literal['stop', 'set-aside'] = 'stop',
    method_map: Location | None = None, exception_list: Location | None = None, centre: str | Sequence[str] = (), procedure: str | Sequence[str] = (),
    parameter: str | Sequence[str] = (), gene: str | Sequence[str] = (), out: Location | None = None, overwrite: bool = False, dry_run: bool = False, progress:
    Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none', workers: int | None = None, max_workers: int | None = None, memory_limit: int | str | None = None,
    scheduler: str | None = None, worker_timeout: float = 600, tls_ca_file: str | None = None, tls_cert: str | None = None, tls_key: str | None = None, client:
    Client | None = None) -> DataFrame:
    """Measure how often each analysis's findings in half of a line's days recur in the other half.

    Returns `replication`.

    Parameters
    ----------
    observations : A row per mouse or per value, with at least a genotype and a measurement.
    strongest : How many of each analysis's strongest results to follow up. Default: 1%, at least 20.
    test : A test to compare with ours: MODULE:FUNCTION, where function(mice) returns a p-value; or welch or wilcoxon, on same-day controls. NAME= in front names it. The function is run.
    window : A window for the IMPC's mixed model: MODULE:FUNCTION, where function(mice) returns a weight for each mouse; or hard:DAYS, soft:stable or soft:paper.
    min_mice : Fewest mutants, and controls, with which a line is tested (at least 2). The IMPC's mixed models ask for as many of one sex.
    alpha : A p-value below this is a call.
    analyses : The analyses to make: standard, windowed, calibrated.
    separator : Character between the fields of a text file, or 'tab'. Default: from the file.
    decimal : Decimal mark; the other mark then separates thousands. Default: from the file.
    encoding : Encoding of text files, such as cp1252 or utf-16.
    sheet : Sheets to read from a workbook. Default: all that hold the data.
    missing_values : Further spellings of a missing measurement, such as ND or -999.
    date_order : Order of day, month and year in dates like 01/02/2024. Default: from the file.
    time_zone : Take the day of a timestamp in this zone, such as Europe/London. Default: as written.
    column : A column's role, as in weight=BW or genotype=Flox+Cre. ROLE= leaves a role unfilled.
    measurements : Columns to analyse in a table with one row per mouse. Default: from the file.
    covariates : Columns to adjust for, numeric or categorical, such as age, diet or operator.
    by : Columns whose values are analysed apart, such as a diet or a maze's zone.
    read_plan : A TOML file with the roles of some columns, as --dry-run prints it.
    fill_down : Columns in which a blank cell means the same as the cell above.
    real_values : Numbers that look like codes for a missing value, but were measured.
    control_genotype : Genotype of the controls, where it is not a plain one such as WT or +/+.
    bad_rows : Stop at rows with a cell that cannot be read, or list them and go on.
    method_map : The IMPC's MethodMap.conf. Default: reference ranges for hearing thresholds only.
    exception_list : The IMPC's ExceptionMap.list: parameters and procedures to leave out.
    centre : Use only these phenotyping centres.
    procedure : Use only these procedures: ids (IMPC_DXA_001), groups (IMPC_DXA) or names.
    parameter : Use only these parameters: ids or names.
    gene : Use only the mutants of these genes (symbols or MGI ids), with all the controls.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def resample(observations: Any, *, repeats: int = 5, seed: int = 0, effect: float = 0.0, null: Literal['structured', 'days', 'colonies'] = 'structured',
    line_mice: int | None = None, line_days: int | None = None, test: str | Callable[..., Any] | Sequence[Any] | Mapping[str, str | Callable[..., Any]] = (),
    window: str | Callable[..., Any] | Sequence[Any] | Mapping[str, str | Callable[..., Any]] = (), save_draws: bool = False, min_mice: int = 4, alpha: float =
    0.0001, analyses: Literal['standard', 'windowed', 'calibrated'] | Sequence[Literal['standard', 'windowed', 'calibrated']] = ('standard', 'windowed',
    'calibrated'), separator: str | None = None, decimal: Literal['point', 'comma'] | None = None, encoding: str = 'utf-8', sheet: str | None = None,
    missing_values: str | Sequence[str] = (), date_order: Literal['dmy', 'mdy', 'ymd'] | None = None, time_zone: str | None = None, column: str | Sequence[str]
    | Mapping[str, str | None] = (), measurements: str | Sequence[str] = (), covariates: str | Sequence[str] = (), by: str | Sequence[str] = (), read_plan: str
    | None = None, fill_down: str | Sequence[str] = (), real_values: str | Sequence[str] = (), control_genotype: str | Sequence[str] = (), bad_rows:
    Literal['stop', 'set-aside'] = 'stop', method_map: Location | None = None, exception_list: Location | None = None, centre: str | Sequence[str] = (),
    procedure: str | Sequence[str] = (), parameter: str | Sequence[str] = (), gene: str | Sequence[str] = (), out: Location | None = None, overwrite: bool =
    False, dry_run: bool = False, progress: Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none', workers: int | None = None, max_workers: int | None =
    None, memory_limit: int | str | None = None, scheduler: str | None = None, worker_timeout: float = 600, tls_ca_file: str | None = None, tls_cert: str | None
    = None, tls_key: str | None = None, client: Client | None = None) -> DataFrame:
    """Measure the false-positive rate on controls presented as mutants; with --effect, the power.

    Returns `false_positives`.

    Parameters
    ----------
    observations : A row per mouse or per value, with at least a genotype and a measurement.
    repeats : Resamples of each analysis.
    seed : Seed of the random numbers.
    effect : Plant an effect of this many robust standard deviations, to measure power.
    null : structured: relabel controls in each line's pattern of days. days: also empty the days that stand for a day without controls. colonies: present each wild-type colony as a line, once.
    line_mice : Make lines of this many mice, half of each sex, in place of the real lines' designs. --repeats is then 1,000 unless given.
    line_days : The test days of such a line, if the mice have dates or batches.
    test : A test to compare with ours: MODULE:FUNCTION, where function(mice) returns a p-value; or welch or wilcoxon, on same-day controls. NAME= in front names it. The function is run.
    window : A window for the IMPC's mixed model: MODULE:FUNCTION, where function(mice) returns a weight for each mouse; or hard:DAYS, soft:stable or soft:paper.
    save_draws : Also write draws/, the posing mice of each resample.
    min_mice : Fewest mutants, and controls, with which a line is tested (at least 2). The IMPC's mixed models ask for as many of one sex.
    alpha : A p-value below this is a call.
    analyses : The analyses to make: standard, windowed, calibrated.
    separator : Character between the fields of a text file, or 'tab'. Default: from the file.
    decimal : Decimal mark; the other mark then separates thousands. Default: from the file.
    encoding : Encoding of text files, such as cp1252 or utf-16.
    sheet : Sheets to read from a workbook. Default: all that hold the data.
    missing_values : Further spellings of a missing measurement, such as ND or -999.
    date_order : Order of day, month and year in dates like 01/02/2024. Default: from the file.
    time_zone : Take the day of a timestamp in this zone, such as Europe/London. Default: as written.
    column : A column's role, as in weight=BW or genotype=Flox+Cre. ROLE= leaves a role unfilled.
    measurements : Columns to analyse in a table with one row per mouse. Default: from the file.
    covariates : Columns to adjust for, numeric or categorical, such as age, diet or operator.
    by : Columns whose values are analysed apart, such as a diet or a maze's zone.
    read_plan : A TOML file with the roles of some columns, as --dry-run prints it.
    fill_down : Columns in which a blank cell means the same as the cell above.
    real_values : Numbers that look like codes for a missing value, but were measured.
    control_genotype : Genotype of the controls, where it is not a plain one such as WT or +/+.
    bad_rows : Stop at rows with a cell that cannot be read, or list them and go on.
    method_map : The IMPC's MethodMap.conf. Default: reference ranges for hearing thresholds only.
    exception_list : The IMPC's ExceptionMap.list: parameters and procedures to leave out.
    centre : Use only these phenotyping centres.
    procedure : Use only these procedures: ids (IMPC_DXA_001), groups (IMPC_DXA) or names.
    parameter : Use only these parameters: ids or names.
    gene : Use only the mutants of these genes (symbols or MGI ids), with all the controls.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def run(observations: Any, *, min_mice: int = 4, alpha: float = 0.0001, analyses: Literal['standard', 'windowed', 'calibrated'] | Sequence[Literal['standard',
    'windowed', 'calibrated']] = ('standard', 'windowed', 'calibrated'), mp_terms: Location | Sequence[Location] = (), calls: Literal['calibrated', 'impc'] |
    None = None, release_name: str | None = None, previous: Location | None = None, publish: bool = False, knowledge: Location | Sequence[Location] = (),
    top_diseases: int = 10, repeats: int = 5, seed: int = 0, effect: float = 0.0, null: Literal['structured', 'days', 'colonies'] = 'structured', test: str |
    Callable[..., Any] | Sequence[Any] | Mapping[str, str | Callable[..., Any]] = (), window: str | Callable[..., Any] | Sequence[Any] | Mapping[str, str |
    Callable[..., Any]] = (), save_draws: bool = False, min_controls: int = 20, min_overlap: int = 20, complete_cases: bool = False, duplicates:
    Literal['average', 'first'] = 'average', combat_columns: Literal['phenotyping_center', 'sex', 'strain_accession_id', 'strain_name', 'pipeline_stable_id',
    'metadata_group'] | Literal['none'] | Sequence[Literal['phenotyping_center', 'sex', 'strain_accession_id', 'strain_name', 'pipeline_stable_id',
    'metadata_group'] | Literal['none']] = ('phenotyping_center',), pvca_columns: Literal['phenotyping_center', 'sex', 'strain_accession_id', 'strain_name',
    'pipeline_stable_id', 'metadata_group'] | Sequence[Literal['phenotyping_center', 'sex', 'strain_accession_id', 'strain_name', 'pipeline_stable_id',
    'metadata_group']] = ('sex', 'phenotyping_center'), by_zygosity: bool = False, genes_in: Literal['rows', 'columns'] | None = None, top_genes: int = 10,
    min_similarity: float = 0.4, correlation: Location | None = None, ridge: float = 0.01, svd_rank: int = 6, method: Literal['learned', 'kompute', 'svd'] =
    'learned', wide_csv: bool = False, masks: int = 1, separator: str | None = None, decimal: Literal['point', 'comma'] | None = None, encoding: str = 'utf-8',
    sheet: str | None = None, missing_values: str | Sequence[str] = (), date_order: Literal['dmy', 'mdy', 'ymd'] | None = None, time_zone: str | None = None,
    column: str | Sequence[str] | Mapping[str, str | None] = (), measurements: str | Sequence[str] = (), covariates: str | Sequence[str] = (), by: str |
    Sequence[str] = (), read_plan: str | None = None, fill_down: str | Sequence[str] = (), real_values: str | Sequence[str] = (), control_genotype: str |
    Sequence[str] = (), bad_rows: Literal['stop', 'set-aside'] = 'stop', method_map: Location | None = None, exception_list: Location | None = None, centre: str
    | Sequence[str] = (), procedure: str | Sequence[str] = (), parameter: str | Sequence[str] = (), gene: str | Sequence[str] = (), out: Location | None = None,
    overwrite: bool = False, dry_run: bool = False, progress: Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none', workers: int | None = None, max_workers:
    int | None = None, memory_limit: int | str | None = None, scheduler: str | None = None, worker_timeout: float = 600, tls_ca_file: str | None = None,
    tls_cert: str | None = None, tls_key: str | None = None, client: Client | None = None) -> FinishedRun:
    """Run every stage and write the report. Without `out`, the folder lasts as long as the returned run.

    Parameters
    ----------
    observations : A row per mouse or per value, with at least a genotype and a measurement.
    min_mice : Fewest mutants, and controls, with which a line is tested (at least 2). The IMPC's mixed models ask for as many of one sex.
    alpha : A p-value below this is a call.
    analyses : The analyses to make: standard, windowed, calibrated.
    mp_terms : Mammalian Phenotype terms for the calls: the folder of `fetch --knowledge`, mp_chooser JSON or a table of parameters and terms; mp.obo adds their names.
    calls : Whose rule makes the calls. Default: calibrated, or impc if --analyses leaves that out.
    release_name : A name for this release, kept in the manifest.
    previous : An earlier run. Lines whose mice have not changed keep its controls and results.
    publish : Also write the IMPC's release files.
    knowledge : Files or folders of ontologies, diseases and orthologues, as `fetch --knowledge` downloads them, and a table of term similarities if you have one.
    top_diseases : How many of its best diseases to keep for a model, beside the known ones of its gene.
    repeats : Resamples of each analysis; 0 for none.
    seed : Seed of the random numbers.
    effect : Plant an effect of this many robust standard deviations, to measure power.
    null : structured: relabel controls in each line's pattern of days. days: also empty the days that stand for a day without controls. colonies: present each wild-type colony as a line, once.
    test : A test to compare with ours: MODULE:FUNCTION, where function(mice) returns a p-value; or welch or wilcoxon, on same-day controls. NAME= in front names it. The function is run.
    window : A window for the IMPC's mixed model: MODULE:FUNCTION, where function(mice) returns a weight for each mouse; or hard:DAYS, soft:stable or soft:paper.
    save_draws : Also write draws/, the posing mice of each resample.
    min_controls : Leave out phenotypes with fewer control mice.
    min_overlap : Two phenotypes that share fewer control mice count as uncorrelated.
    complete_cases : Use only the mice that have every phenotype.
    duplicates : What to use when a mouse has several values of a phenotype.
    combat_columns : Columns whose combinations ComBat removes, or none.
    pvca_columns : Columns whose share of variance PVCA weighs.
    by_zygosity : Keep a gene's zygosities apart instead of pooling them.
    genes_in : Where a Z matrix has its genes, if its names do not tell.
    top_genes : Most similar genes to list for each gene.
    min_similarity : List no pair of genes that is less alike.
    correlation : The controls' correlation: a matrix file, or a folder written by correlate.
    ridge : What kompute adds to the correlation's diagonal.
    svd_rank : Rank of the svd method.
    method : How to impute.
    wide_csv : Also write imputed_z.csv, with one row per gene.
    masks : Masks on which imputation is scored; 0 for none.
    separator : Character between the fields of a text file, or 'tab'. Default: from the file.
    decimal : Decimal mark; the other mark then separates thousands. Default: from the file.
    encoding : Encoding of text files, such as cp1252 or utf-16.
    sheet : Sheets to read from a workbook. Default: all that hold the data.
    missing_values : Further spellings of a missing measurement, such as ND or -999.
    date_order : Order of day, month and year in dates like 01/02/2024. Default: from the file.
    time_zone : Take the day of a timestamp in this zone, such as Europe/London. Default: as written.
    column : A column's role, as in weight=BW or genotype=Flox+Cre. ROLE= leaves a role unfilled.
    measurements : Columns to analyse in a table with one row per mouse. Default: from the file.
    covariates : Columns to adjust for, numeric or categorical, such as age, diet or operator.
    by : Columns whose values are analysed apart, such as a diet or a maze's zone.
    read_plan : A TOML file with the roles of some columns, as --dry-run prints it.
    fill_down : Columns in which a blank cell means the same as the cell above.
    real_values : Numbers that look like codes for a missing value, but were measured.
    control_genotype : Genotype of the controls, where it is not a plain one such as WT or +/+.
    bad_rows : Stop at rows with a cell that cannot be read, or list them and go on.
    method_map : The IMPC's MethodMap.conf. Default: reference ranges for hearing thresholds only.
    exception_list : The IMPC's ExceptionMap.list: parameters and procedures to leave out.
    centre : Use only these phenotyping centres.
    procedure : Use only these procedures: ids (IMPC_DXA_001), groups (IMPC_DXA) or names.
    parameter : Use only these parameters: ids or names.
    gene : Use only the mutants of these genes (symbols or MGI ids), with all the controls.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def similar(run: Any, *, by_zygosity: bool = False, genes_in: Literal['rows', 'columns'] | None = None, top_genes: int = 10, min_similarity: float = 0.4, out:
    Location | None = None, overwrite: bool = False, dry_run: bool = False, progress: Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none', workers: int |
    None = None, max_workers: int | None = None, memory_limit: int | str | None = None, scheduler: str | None = None, worker_timeout: float = 600, tls_ca_file:
    str | None = None, tls_cert: str | None = None, tls_key: str | None = None, client: Client | None = None) -> DataFrame:
    """List the genes whose measured Z-scores look most alike.

    RUN is the --out of `analyse` or `run`. Without --out, the table is written into RUN.

    Returns `similar_genes`.

    Parameters
    ----------
    by_zygosity : Keep a gene's zygosities apart instead of pooling them.
    genes_in : Where a Z matrix has its genes, if its names do not tell.
    top_genes : Most similar genes to list for each gene.
    min_similarity : List no pair of genes that is less alike.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """

def simulate(*, n_centres: int = 3, n_genes: int = 150, n_controls: int = 600, n_parameters: int = 18, n_categorical: int = 4, n_hearing: int = 2,
    n_time_series: int = 1, missing_share: float = 0.2, effect_share: float = 0.05, effect_size: float = 3.0, one_sex_share: float = 0.2, litter_size: float =
    2.2, one_day_share: float = 0.01, faulty_day_share: float = 0.02, repeat_share: float = 0.1, viability: bool = True, seed: int = 0, real_shape: bool =
    False, out: Location | None = None, overwrite: bool = False, dry_run: bool = False, progress: Literal['auto', 'bar', 'plain', 'json', 'none'] = 'none',
    workers: int | None = None, max_workers: int | None = None, memory_limit: int | str | None = None, scheduler: str | None = None, worker_timeout: float =
    600, tls_ca_file: str | None = None, tls_cert: str | None = None, tls_key: str | None = None, client: Client | None = None) -> tuple[DataFrame, ...]:
    """Write a synthetic release, with invented diseases and the truth beside it.

    Returns `observations` and `truth`.

    Parameters
    ----------
    n_centres : Phenotyping centres.
    n_genes : Genes, shared out among the centres.
    n_controls : Control mice in each centre.
    n_parameters : Numeric parameters.
    n_categorical : Categorical parameters.
    n_hearing : Hearing thresholds, tested by reference range.
    n_time_series : Time series, of 24 points each.
    missing_share : Share of procedures that a gene, or a litter of controls, skips.
    effect_share : Share of gene and parameter pairs with a planted effect.
    effect_size : Size of a planted effect, in the controls' standard deviations.
    one_sex_share : Share of planted effects that lie in one sex.
    litter_size : Mean number of a line's mutants in one litter.
    one_day_share : Share of lines that are tested on one day.
    faulty_day_share : Share of days with several genes and no control on which an assay fails.
    repeat_share : Share of genes that have further lines, at other centres.
    viability : Write each colony's pup counts and fertility.
    seed : Seed of the random numbers.
    real_shape : Write a real release's 67 columns in unsorted parts, with every kind of observation.
    out : Folder or s3:// URL for the results; by default a temporary folder.
    overwrite : Replace results made from other inputs or settings.
    dry_run : Print the plan, with its time and memory, and write nothing.
    progress : How progress is shown; auto is a bar on a terminal and plain lines elsewhere.
    workers : Processes of the local cluster; by default up to one per core.
    max_workers : Let the local cluster grow and shrink with the work, up to this size.
    memory_limit : Memory of each local worker, such as 4GB; by default an equal share.
    scheduler : Address of a Dask scheduler; by default DASK_SCHEDULER_ADDRESS, else a local cluster.
    worker_timeout : Seconds to wait while the cluster has no workers, before giving up.
    tls_ca_file : Certificate authority of a tls:// scheduler.
    tls_cert : This driver's certificate for a tls:// scheduler.
    tls_key : The certificate's key, if it is a separate file.
    client : A `distributed.Client`; by default a local cluster if need be.
    """
