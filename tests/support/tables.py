"""Workbooks, Avro files and Parquet files, written for a test."""

import io

import fastavro


def workbook(**sheets):
    """Each sheet is a list of rows."""
    import openpyxl

    book, written = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(written)
    return written.getvalue()


def avro(rows, codec="deflate"):
    fields = [{"name": name, "type": ["null", "long", "string", "bytes"]} for name in rows[0]]
    written = io.BytesIO()
    fastavro.writer(written, {"type": "record", "name": "Row", "fields": fields}, rows, codec)
    return written.getvalue()


def parquet(rows):
    import pyarrow.parquet

    written = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), written)
    return written.getvalue()
