"""Recognises formats that cannot be read, so that they are named and not misread as CSV."""

import re

_EXPORT = "Export it as CSV or Parquet"
_BY_FIRST_BYTES = {
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18": (
        "packed, but not by gzip. Unpack it first"
    ),
    rb"(?s).{257}ustar(\x0000|  \x00)": "a tar archive. Unpack it first",
    rb"ARROW1\x00|FEA1\x00": "a Feather file. Save it as Parquet or CSV",
    rb"(?i)(\xef\xbb\xbf)?\s*<(html|!doctype html|\?xml|table)[\s>]": (
        "a web page or XML. Open it in a spreadsheet, and save it as .xlsx or CSV"
    ),
    rb"(?s)PK\x03\x04.{26}nearkin\.json": "a nearkin model, where a table should be",
    rb"%PDF-": "a PDF document. Export its table as .xlsx or CSV",
    rb"\$FL[23]@\(#\)": f"an SPSS file. {_EXPORT}",
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\x00": f"a Stata file. {_EXPORT}",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": f"a SAS file. {_EXPORT}",
    rb"RD[AX][23]\n|X\n\x00\x00\x00[\x02\x03]": f"an R data file. {_EXPORT}",
    rb"MATLAB \d\.\d MAT-file": f"a MATLAB file. {_EXPORT}",
    rb"\x89HDF\r\n": f"an HDF5 file. {_EXPORT}",
    rb"SQLite format 3\x00": f"an SQLite database. {_EXPORT}",
    rb"Obj\x01": f"an Avro file. {_EXPORT}",
    rb"ORC[\x00-\x08\x0e-\x1f]|ORC\n[\x00-\x1f]": f"an ORC file. {_EXPORT}",
    rb"\x80[\x04\x05]\x95": f"a Python pickle. {_EXPORT}",
    rb"\x93NUMPY": "a NumPy array, which only neighbors reads, under a name that ends in .npy",
}
_PAIR = r" +\d+:[-+]?[\d.]+(e[-+]?\d+)?"
_BY_FIRST_LINES = {
    r"(?i)(\s*+%.*+)*+\s*@relation\s": (
        "an ARFF file, the format of Weka. Save it as CSV: the names of the attributes on one "
        "line, and then the lines below @data"
    ),
    r"%%MatrixMarket\s": "a Matrix Market file. Load it in Python, with scipy.io.mmread",
    rf"(#.*\n)*+[-+]?[\d.]+( qid:\d+)?({_PAIR}){{2,}}+ *(#.*)?\n": (
        "a LIBSVM file. Load it in Python, with sklearn.datasets.load_svmlight_file"
    ),
    r"ID;P.*\n[A-Z];": "a SYLK file. Open it in a spreadsheet, and save it as .xlsx or CSV",
    r"TABLE\n0,1\n\"": "a DIF file. Open it in a spreadsheet, and save it as .xlsx or CSV",
}


def check_bytes(head: bytes, source: str) -> None:
    """Raise ValueError if a file's first bytes show an unsupported format."""
    for signature, description in _BY_FIRST_BYTES.items():
        if re.match(signature, head):
            raise ValueError(f"{source} is {description}.")


def check_text(head: str, source: str) -> None:
    """Raise ValueError if a text file's first lines show an unsupported format."""
    for signature, description in _BY_FIRST_LINES.items():
        if re.match(signature, head):
            raise ValueError(f"{source} is {description}.")
