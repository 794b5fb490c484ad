"""The columns of the IMPC's release files and of its ETL's tables, in their order."""
# ruff: noqa: SIM905

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.storage.schemas.schema import Column, TableSchema

RESULTS_CSV = """
phenotyping_center intercept_estimate procedure_id mutant_biological_model_id rotated_residuals_test
weight_effect_p_value male_mutant_count pipeline_stable_key female_ko_effect_p_value pipeline_stable_id
parameter_stable_key data_type parameter_stable_id interaction_significant strain_accession_id
control_selection_method parameter_name allele_name phenotyping_center_id weight_effect_stderr_estimate
weight_effect_parameter_estimate procedure_stable_id status sex_effect_parameter_estimate
female_ko_effect_stderr_estimate female_percentage_change group_2_residuals_normality_test
marker_accession_id mp_term_name group_1_residuals_normality_test genotype_effect_p_value dependent_variable
resource_name project_id procedure_name doc_id top_level_mp_term_id allele_accession_id blups_test
null_test_p_value p_value marker_symbol control_biological_model_id pipeline_name sex
interaction_effect_p_value colony_id project_name female_ko_parameter_estimate female_mutant_count
organisation_id external_db_id female_control_count intermediate_mp_term_id db_id male_ko_effect_p_value
top_level_mp_term_name metadata_group sex_effect_stderr_estimate zygosity male_percentage_change
sex_effect_p_value mp_term_id male_ko_effect_stderr_estimate additional_information statistical_method
_version_ intercept_estimate_stderr_estimate male_control_count intermediate_mp_term_name strain_name
classification_tag effect_size procedure_stable_key allele_symbol resource_id group_2_genotype
variance_significant pipeline_id group_1_genotype male_ko_parameter_estimate
genotype_effect_parameter_estimate categories parameter_id batch_significant genotype_effect_stderr_estimate
resource_fullname significant
""".split()

ASSERTIONS_CSV = """
marker_accession_id marker_symbol phenotyping_center colony_id sex zygosity allele_accession_id
allele_symbol allele_name strain_accession_id strain_name project_name project_fullname pipeline_name
pipeline_stable_id procedure_stable_id procedure_name parameter_stable_id parameter_name
top_level_mp_term_id top_level_mp_term_name mp_term_id mp_term_name p_value percentage_change effect_size
statistical_method resource_name
""".split()

_RESULTS = """
doc_id additional_information allele_accession_id allele_name allele_symbol batch_significant
both_mutant_count both_mutant_diversity_in_response both_mutant_mean both_mutant_sd both_mutant_unique_n
classification_tag colony_id data_type effect_size female_control_count female_control_diversity_in_response
female_control_mean female_control_sd female_control_unique_n female_ko_effect_p_value
female_ko_effect_stderr_estimate female_ko_parameter_estimate female_mutant_count
female_mutant_diversity_in_response female_mutant_mean female_mutant_sd female_mutant_unique_n
female_percentage_change female_pvalue_low_normal_vs_high female_pvalue_low_vs_normal_high
female_effect_size_low_normal_vs_high female_effect_size_low_vs_normal_high genotype_effect_p_value
genotype_effect_parameter_estimate genotype_effect_size_low_normal_vs_high
genotype_effect_size_low_vs_normal_high genotype_effect_stderr_estimate genotype_pvalue_low_normal_vs_high
genotype_pvalue_low_vs_normal_high weight_effect_p_value weight_effect_stderr_estimate
weight_effect_parameter_estimate group_1_genotype group_1_residuals_normality_test group_2_genotype
group_2_residuals_normality_test interaction_effect_p_value interaction_significant intercept_estimate
intercept_estimate_stderr_estimate male_control_count male_control_diversity_in_response male_control_mean
male_control_sd male_control_unique_n male_ko_effect_p_value male_ko_effect_stderr_estimate
male_ko_parameter_estimate male_mutant_count male_mutant_diversity_in_response male_mutant_mean
male_mutant_sd male_mutant_unique_n male_percentage_change male_pvalue_low_normal_vs_high
male_pvalue_low_vs_normal_high male_effect_size_low_normal_vs_high male_effect_size_low_vs_normal_high
marker_accession_id marker_symbol metadata metadata_group percentage_change no_data_control_count
no_data_control_diversity_in_response no_data_control_unique_n no_data_mutant_count
no_data_mutant_diversity_in_response no_data_mutant_unique_n p_value parameter_name parameter_stable_id
phenotype_sex phenotyping_center pipeline_name pipeline_stable_id procedure_group procedure_name
procedure_stable_id procedure_stable_key sex_effect_p_value sex_effect_parameter_estimate
sex_effect_stderr_estimate statistical_method status strain_accession_id variance_significant zygosity
mpath_term_id mpath_term_name mp_term_id mp_term_name mp_term_event mp_term_sex top_level_mp_term_id
top_level_mp_term_name intermediate_mp_term_id intermediate_mp_term_name mp_term_id_options
mp_term_name_options anatomy_term_id anatomy_term_name anatomy_term_event anatomy_term_sex
top_level_anatomy_term_id top_level_anatomy_term_name intermediate_anatomy_term_id
intermediate_anatomy_term_name anatomy_term_id_options anatomy_term_name_options parameter_stable_key
pipeline_stable_key genetic_background production_center project_name project_fullname resource_name
resource_fullname strain_name life_stage_name life_stage_acc sex significant full_mp_term male_effect_size
female_effect_size observation_ids soft_windowing_bandwidth soft_windowing_shape soft_windowing_peaks
soft_windowing_min_obs_required soft_windowing_total_obs_or_weight soft_windowing_threshold
soft_windowing_number_of_doe soft_windowing_doe_note
""".split()

_ASSERTIONS = """
statistical_result_id data_type mpath_term_id mpath_term_name marker_symbol marker_accession_id colony_id
allele_name allele_symbol allele_accession_id strain_name strain_accession_id phenotyping_center
project_name resource_name zygosity pipeline_name pipeline_stable_id pipeline_stable_key procedure_name
procedure_stable_id procedure_stable_key parameter_name parameter_stable_id parameter_stable_key
percentage_change effect_size life_stage_acc life_stage_name sex p_value statistical_method mp_term_id
mp_term_name top_level_mp_term_id top_level_mp_term_name intermediate_mp_term_id intermediate_mp_term_name
assertion_type_id assertion_type doc_id
""".split()

# The first pattern that a column's name matches gives its type. Any other column is text.
_TYPES = {
    r"^(top_level|intermediate)_|_options$|^phenotype_sex$|_peaks$": pa.list_(pa.string()),
    r"significant$|_in_response$": pa.bool_(),
    r"_count$|_unique_n$|_obs_|_number_of_": pa.int64(),
    r"p_?value|effect_size|_estimate$|percentage_|_mean$|_sd$|_test$": pa.float64(),
    r"_(bandwidth|shape|threshold)$": pa.float64(),
}


def _schema(name: str, names: Sequence[str]) -> TableSchema:
    types = (
        next((kind for word, kind in _TYPES.items() if re.search(word, own)), pa.string()) for own in names
    )
    return TableSchema(name, "", tuple(Column(own, kind, "") for own, kind in zip(names, types, strict=True)))


STATISTICAL_RESULTS = _schema("statistical_results", _RESULTS)
GENOTYPE_PHENOTYPE = _schema("genotype_phenotype", _ASSERTIONS)


def by_name(rows: pa.Table) -> dict[str, Any]:
    return dict(zip(rows.column_names, rows.columns, strict=True))


def identity(lines: pa.Table) -> dict[str, Any]:
    """The columns that say whose result it is, from those of a release's records."""
    known = by_name(lines)
    columns = {name: known[name] for name in _RESULTS if name in known and name != "sex"}
    renamed: Mapping[str, str] = {
        "marker_symbol": "gene_symbol",
        "marker_accession_id": "gene_accession_id",
        "project_fullname": "project_name",
        "resource_name": "datasource_name",
        "resource_fullname": "datasource_name",
    }
    return columns | {
        **{name: known[source] for name, source in renamed.items()},
        "procedure_group": pc.replace_substring_regex(known["procedure_stable_id"], r"_\d+$", ""),
    }


def flattened(rows: pa.Table, names: Sequence[str]) -> pa.Table:
    """These columns as a CSV file holds them: lists joined by commas, and empty where the table has none."""
    columns = [rows[name] if name in rows.column_names else pa.nulls(len(rows)) for name in names]
    return pa.table([pc.binary_join(c, ",") if pa.types.is_list(c.type) else c for c in columns], list(names))
