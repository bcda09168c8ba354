/* stands in for amd_comgr/amd_comgr.h */
