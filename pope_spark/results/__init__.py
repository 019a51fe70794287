"""What each command returns, and `--json` prints. At run time these are plain dicts."""

from pope_spark.results.ask import AskResult
from pope_spark.results.audit import AnnotationMatches, AuditResult, CommonNegative, StrategyAudit, SubsetAudit
from pope_spark.results.build import (
    BuildResult,
    Couples,
    Coverage,
    CuratedFrom,
    IngestResult,
    InputChange,
    InputFacts,
    ListedRun,
    ReadingCounts,
    RunCounts,
    RunsResult,
    SourceFacts,
)
from pope_spark.results.chair import ChairMetrics, ChairResult, HallucinatedObject
from pope_spark.results.curate import CurateResult, Extension, LeftOutImages
from pope_spark.results.detect import BadPicture, CalibrateResult, DetectResult, Threshold
from pope_spark.results.examples import ExamplesResult
from pope_spark.results.export import ExcludedImages, ExportResult, HistoryStep
from pope_spark.results.remove import RemoveResult
from pope_spark.results.report import ReportResult
from pope_spark.results.review import ReviewResult, Suspect
from pope_spark.results.score import (
    ChairComparison,
    Change,
    Changes,
    ClaimResult,
    CompareResult,
    Flip,
    Hallucination,
    MadeWith,
    Metrics,
    Miss,
    ScoreDescription,
    ScoreName,
    ScoreResult,
    SetComparison,
    Slice,
    SliceChanges,
    UncomparedSet,
    UnparsedAnswer,
)
from pope_spark.results.table import TableResult, TableRow
from pope_spark.results.vacuum import KeptFiles, VacuumResult
from pope_spark.results.verify import Check, VerifyResult

__all__ = [
    "AnnotationMatches",
    "AskResult",
    "AuditResult",
    "BadPicture",
    "BuildResult",
    "CalibrateResult",
    "ChairComparison",
    "ChairMetrics",
    "ChairResult",
    "Change",
    "Changes",
    "Check",
    "ClaimResult",
    "CommonNegative",
    "CompareResult",
    "Couples",
    "Coverage",
    "CurateResult",
    "CuratedFrom",
    "DetectResult",
    "ExamplesResult",
    "ExcludedImages",
    "ExportResult",
    "Extension",
    "Flip",
    "HallucinatedObject",
    "Hallucination",
    "HistoryStep",
    "IngestResult",
    "InputChange",
    "InputFacts",
    "KeptFiles",
    "LeftOutImages",
    "ListedRun",
    "MadeWith",
    "Metrics",
    "Miss",
    "ReadingCounts",
    "RemoveResult",
    "ReportResult",
    "ReviewResult",
    "RunCounts",
    "RunsResult",
    "ScoreDescription",
    "ScoreName",
    "ScoreResult",
    "SetComparison",
    "Slice",
    "SliceChanges",
    "SourceFacts",
    "StrategyAudit",
    "SubsetAudit",
    "Suspect",
    "TableResult",
    "TableRow",
    "Threshold",
    "UncomparedSet",
    "UnparsedAnswer",
    "VacuumResult",
    "VerifyResult",
]
