"""The commands on a folder of Parquet files, which run on Dask."""
