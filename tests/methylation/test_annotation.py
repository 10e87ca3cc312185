import gzip

import polars as pl
import pytest

from slideomics import InputError
from slideomics.methylation.annotation import probes_of_genes, read_annotation, read_excluded

ILLUMINA = """Illumina, Inc.,,,,
[Heading],,,,
Descriptor File Name,HumanMethylation450_15017482_v.1.1.bpm,,,
Assay Format,Infinium 2,,,
Date Manufactured,6/11/2008,,,
Loci Count ,2,,,
[Assay],,,,
IlmnID,Name,CHR,MAPINFO,UCSC_RefGene_Name
cg00000002,cg00000002,16,1200,A;A;B
cg00000001,cg00000001,X,35,
[Controls],,,,
27630314,STAINING,Red,DNP (High),
"""
KINDS = {
    "illumina": ILLUMINA,
    "epic v2": "IlmnID,Name,CHR,MAPINFO,UCSC_RefGene_Name\ncg00000002_TC11,cg00000002,chr16,1200,A\n"
    "cg00000002_BC12,cg00000002,chr16,1200,B;A\ncg00000001_TC21,cg00000001,chrX,35,\n",
    "zhou": "CpG_chrm\tCpG_beg\tCpG_end\tprobe_strand\tprobeID\tgenesUniq\tgeneNames\n"
    "chr16\t1199\t1201\t-\tcg00000002\tA;B\tA;A;B\nchrX\t34\t36\t+\tcg00000001\tNA\tNA\n",
    "xena": "#id\tgene\tchrom\tchromStart\tchromEnd\tstrand\n"
    "cg00000002\tA,B\tchr16\t1200\t1201\t.\ncg00000001\t.\tchrX\t35\t36\t.\n",
    "r, a row a pair": '"","probe","gene","chr","pos"\n"1","cg00000002","A","16",1200\n'
    '"2","cg00000002","B","16",1200\n"3","cg00000001",NA,"X",35\n',
    "r, probes as row names": "chr\tpos\tUCSC_RefGene_Name\n"
    "cg00000002\tchr16\t1200\tA;B\ncg00000001\tchrX\t35\t\n",
    "excel": '\ufeffProbe;Gene;Chromosome;Position\r\ncg00000002;"A;B";16;1.200\r\ncg00000001;;X;35\r\n',
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_annotation_reads_alike(tmp_path, kind):
    (tmp_path / "map.gz").write_bytes(gzip.compress(KINDS[kind].encode()))
    annotation = read_annotation(tmp_path / "map.gz")
    assert annotation.rows() == [
        ("cg00000002", "A;B", "chr16", 1200, False),
        ("cg00000001", None, "chrX", 35, False),
    ]
    assert probes_of_genes(annotation) == {"A": ["cg00000002"], "B": ["cg00000002"]}


@pytest.mark.parametrize(
    ("pattern", "first"),
    [
        ("annotation/HM450*", ("cg00000029", "RBL2", "chr16", 53434200, False)),
        ("annotation/illuminaMethyl27*", ("cg00000292", "ATP2A1", "chr16", 28878779, False)),
        ("gdc/methylation/*KIRC*", ("cg00000029", "RBL2", "chr16", 53434200, False)),
        ("gdc/methylation/*COAD*", ("cg00000292", "ATP2A1", "chr16", 28890100, False)),
    ],
)
def test_real_annotations(data, pattern, first):
    (path,) = data.glob(pattern)
    annotation = read_annotation(path)
    assert annotation.row(0) == first
    if "HM450" in pattern:
        assert annotation.select("probe", "gene", "chromosome").count().row(0) == (485_512, 364_643, 485_504)


@pytest.mark.parametrize(
    "text",
    [
        "cg00000001\n",
        "probe\ncg00000001_TC21\n",
        "probeID\tMASK_general\ncg00000001\tTRUE\ncg00000002\tFALSE\n",
        "IlmnID,Probe_SNPs_10\ncg00000001,rs123\ncg00000002,\n",
    ],
)
def test_excluded_probes_come_from_a_list_or_a_mask(tmp_path, text):
    (tmp_path / "mask.txt").write_text(text)
    assert read_excluded(tmp_path / "mask.txt") == ["cg00000001"]


def test_a_table_with_no_genes_names_the_file_to_get():
    with pytest.raises(InputError, match=r"HM450\.hg38\.manifest"):
        read_annotation(pl.DataFrame({"probe": ["cg00000001"], "beta": [0.5]}))


def test_what_a_spreadsheet_spoiled_is_named(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("probe,gene,position\ncg01,2024-09-02 00:00:00,#REF!\ncg02,TP53,12\n")
    assert read_annotation(tmp_path / "a.csv")["position"].to_list() == [None, 12]
    assert "turned into dates (2024-09-02)" in caplog.text
    assert "no numbers: #REF!" in caplog.text
